"""Times OpenVINO or ONNX Runtime in float32, as timer.cc times a libtensorflow.

time_peer.py openvino|onnxruntime SECONDS THREADS CALLERS FOLDER ANSWER_FILE
"""

import ctypes as c
import functools
import importlib.util
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from timing import finish, median_ms, milliseconds, shared_ms

# A call for each caller, and the first answer.
Loaded = tuple[list[Callable[[], object]], bytes]


def load_openvino(folder: Path, x: np.ndarray, threads: int, callers: int) -> Loaded:
    """Through the C API, since the Python package adds much to the start and to each call."""
    package = importlib.util.find_spec("openvino")
    assert package and package.origin
    library = c.CDLL(str(next(Path(package.origin).parent.glob("libs/libopenvino_c.so*"))))

    def get(function: str, *arguments: object, properties: tuple[bytes, ...] = ()) -> c.c_void_p:
        result = c.c_void_p()
        if status := library[f"ov_{function}"](*arguments, c.byref(result), *properties):
            sys.exit(f"ov_{function} gave status {status}")
        return result

    settings = f"INFERENCE_PRECISION_HINT f32 NUM_STREAMS {callers} INFERENCE_NUM_THREADS {threads}".encode().split()
    core, first = get("core_create"), c.c_size_t(0)
    model = get("core_read_model", core, bytes(folder), None)
    compiled = get("core_compile_model", core, model, b"CPU", c.c_size_t(len(settings)), properties=tuple(settings))
    requests = [get("compiled_model_create_infer_request", compiled) for _ in range(callers)]
    for request in requests:
        tensor = get("infer_request_get_input_tensor_by_index", request, first)
        c.memmove(get("tensor_data", tensor), x.ctypes.data, x.nbytes)
        library.ov_infer_request_infer(request)
    y = get("infer_request_get_output_tensor_by_index", requests[0], first)
    answer = c.string_at(get("tensor_data", y), get("tensor_get_byte_size", y).value or 0)
    return [functools.partial(library.ov_infer_request_infer, request) for request in requests], answer


def load_onnxruntime(folder: Path, x: np.ndarray, threads: int, callers: int) -> Loaded:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(folder / "model.onnx"), options)
    bindings = [session.io_binding() for _ in range(callers)]
    for binding in bindings:
        binding.bind_cpu_input(session.get_inputs()[0].name, x)
        binding.bind_output(session.get_outputs()[0].name)
        session.run_with_iobinding(binding)
    calls: list[Callable[[], object]] = [functools.partial(session.run_with_iobinding, each) for each in bindings]
    return calls, bindings[0].copy_outputs_to_cpu()[0].tobytes()


def main(peer: str, seconds: str, threads: str, callers: str, folder: str, answer_file: str) -> None:
    load = {"openvino": load_openvino, "onnxruntime": load_onnxruntime}[peer]
    x = np.load(Path(folder, "input.npy"))
    start = time.perf_counter()
    calls, answer = load(Path(folder), x, int(threads), int(callers))
    cold_ms = (time.perf_counter() - start) * 1e3
    Path(answer_file).write_bytes(answer)
    if len(calls) > 1:
        shared_ms(calls, float(seconds) / 4)
        finish({"ms": shared_ms(calls, float(seconds)), "cold_ms": cold_ms})
    finish({"ms": median_ms(lambda: milliseconds(calls[0]), float(seconds)), "cold_ms": cold_ms})


if __name__ == "__main__":
    main(*sys.argv[1:])

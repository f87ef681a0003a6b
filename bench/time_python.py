#!/usr/bin/env python3
"""Times the Python package beside TensorFlow's and ONNX Runtime's, and prints the table of docs/python.md.

usage: time_python.py [WORKLOAD]     (default: mlp)

It takes the package in build/python, unless PYTHONPATH names another. installs.py says where the peers come from.
"""

import json
import os
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROUNDS = 3
CALLS = 200


def load_millrace(folder: str) -> Callable[[Any], Any]:
    import millrace

    model = millrace.load(folder)
    [output] = model.default.outputs
    return lambda x: model(x=x)[output]


def load_onnxruntime(folder: str) -> Callable[[Any], Any]:
    import onnxruntime

    session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    name, outputs = session.get_inputs()[0].name, [session.get_outputs()[0].name]
    return lambda x: session.run(outputs, {name: x})[0]


def load_onnxruntime_bound(folder: str) -> Callable[[Any], Any]:
    """Its fastest form: the arrays are bound once, and each call overwrites the last one's answer."""
    import numpy as np
    import onnxruntime

    session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    x, binding = np.load(f"{folder}/input.npy"), session.io_binding()
    y = np.zeros_like(np.load(f"{folder}/expected.npy"))
    binding.bind_cpu_input(session.get_inputs()[0].name, x)
    binding.bind_output(session.get_outputs()[0].name, "cpu", 0, y.dtype.type, y.shape, y.ctypes.data)
    return lambda _: (session.run_with_iobinding(binding), x, y)[2]


def load_tensorflow(folder: str) -> Callable[[Any], Any]:
    import tensorflow

    model = tensorflow.saved_model.load(folder)
    [output] = model.signatures["serving_default"].structured_outputs
    return lambda x: model.signatures["serving_default"](x=x)[output].numpy()


LOADERS = {
    "Millrace": load_millrace,
    "ONNX Runtime": load_onnxruntime,
    "ONNX Runtime, with bound arrays": load_onnxruntime_bound,
    "TensorFlow": load_tensorflow,
}


def time_one(contender: str, folder: str) -> None:
    """In a process that has imported none of it yet, NumPy included."""
    start = time.perf_counter()
    import numpy as np

    call, x = LOADERS[contender](folder), np.load(f"{folder}/input.npy")
    answer = call(x)
    first = time.perf_counter() - start
    np.testing.assert_allclose(answer, np.load(f"{folder}/expected.npy"), rtol=1e-3, atol=1e-4)
    timer, batches = timeit.Timer("call(x)", globals={"call": call, "x": x}), []
    while time.perf_counter() - start < first + 0.5:
        batches.append(timer.timeit(CALLS) / CALLS)
    print(json.dumps([first, statistics.median(batches)]), flush=True)
    os._exit(0)  # TensorFlow is slow to shut down.


def main(workload: str = "mlp") -> None:
    import installs

    folder = installs.models("WORKLOADS", [workload])[0]
    environment = {"PYTHONPATH": str(installs.ROOT / "build/python"), "TF_CPP_MIN_LOG_LEVEL": "3", **os.environ}
    rounds: dict[str, list[list[float]]] = {contender: [] for contender in LOADERS}
    for contender in [*LOADERS] * ROUNDS:
        command: list[str | Path] = [installs.peers() / "bin/python", __file__, "--one", contender, folder]
        rounds[contender].append(json.loads(subprocess.check_output(command, env=environment)))
    print(f"| `{workload}` | Import, load and first answer | A steady call |\n|---|--:|--:|")
    for contender, figures in rounds.items():
        first, steady = map(statistics.median, zip(*figures, strict=True))
        print(f"| {contender} | {first * 1e3:,.0f} ms | {steady * 1e6:,.1f} µs |")


if __name__ == "__main__":
    time_one(*sys.argv[2:]) if sys.argv[1:2] == ["--one"] else main(*sys.argv[1:])

"""Times a client and a worker on loopback, with Millrace on both ends and with TensorFlow on both.

remote.py PATH/TO/TENSORFLOW/libtensorflow.so [ROUNDS]

TensorFlow listens on every interface, so each round runs in a network namespace of its own.
"""

import ctypes as c
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests/python"))

import numpy as np  # noqa: E402
from millrace_testing import checked, tf  # noqa: E402
from millrace_testing.cluster import copy, device, server_def  # noqa: E402
from millrace_testing.eager import Context, Handle  # noqa: E402

JOBS = {"localhost": ["127.0.0.1:2220"], "worker": ["127.0.0.1:2221"]}
WORKER = device(0)
ROWS = {
    "Round trip: one op and a read of its result, µs": "round_trip",
    "Async chain, µs an op": "async_op",
    "256 MB to the worker, ms": "upload",
    "256 MB from the worker, ms": "download",
}


def serve() -> None:
    proto = server_def(JOBS, "worker")
    checked("TF_ServerStart", checked("TF_NewServer", proto, len(proto)))
    print(flush=True)
    sys.stdin.read()


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def negator(context: Context) -> Callable[[int], int]:
    """Replaces a handle by its negation, with as little Python as will do."""
    status, result, count, worker = tf.TF_NewStatus(), (c.c_void_p * 1)(), (c.c_int * 1)(1), WORKER.encode()
    names = "NewOp", "OpAddInput", "OpSetDevice", "Execute", "DeleteOp", "DeleteTensorHandle"
    new_op, add_input, set_device, execute, delete_op, delete = (tf.cdll[f"TFE_{name}"] for name in names)
    new_op.restype, status = c.c_void_p, c.c_void_p(status)

    def negate(handle: int) -> int:
        op, x = c.c_void_p(new_op(context, b"Neg", status)), c.c_void_p(handle)
        add_input(op, x, status)
        set_device(op, worker, status)
        execute(op, result, count, status)
        delete_op(op)
        delete(x)
        return result[0] or 0

    return negate


def time_small_ops(context: Context) -> dict[str, float]:
    negate, status = negator(context), tf.TF_NewStatus()
    start = copy(context, np.float32(1), WORKER)
    handle = checked("TFE_TensorHandleCopySharingTensor", start)

    def run(ops: int) -> None:
        nonlocal handle
        for _ in range(ops):
            handle = negate(handle)
        tf.TF_DeleteTensor(tf.TFE_TensorHandleResolve(handle, status))

    round_trip = median(seconds_of(lambda: run(1)) for _ in range(1000))
    executor = tf.TFE_NewExecutor(True, True, 0)
    tf.TFE_ContextSetExecutorForThread(context, executor)
    async_op = median(seconds_of(lambda: run(2000)) for _ in range(3)) / 2000
    context.wait()
    assert Handle(handle).numpy() == 1
    return {"round_trip": round_trip * 1e6, "async_op": async_op * 1e6}


def time_large_tensor(context: Context) -> dict[str, float]:
    value = np.arange(64 << 20, dtype=np.int32)
    local, uploads, downloads = Handle.of(value), [], []
    for _ in range(3):
        start = time.perf_counter()
        remote = copy(context, local, WORKER)
        context.wait()
        uploads.append(time.perf_counter() - start)
        # A result, since the client may know that it has the original.
        negated = Handle(negator(context)(checked("TFE_TensorHandleCopySharingTensor", remote)))
        context.wait()
        start = time.perf_counter()
        tensor = checked("TFE_TensorHandleResolve", negated)
        downloads.append(time.perf_counter() - start)
        assert (np.ctypeslib.as_array((c.c_int32 * value.size).from_address(tf.TF_TensorData(tensor))) == -value).all()
        tf.TF_DeleteTensor(tensor)
        del remote, negated
    return {"upload": median(uploads) * 1e3, "download": median(downloads) * 1e3}


def measure() -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    with subprocess.Popen([sys.executable, __file__, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        assert worker.stdout and worker.stdout.readline()
        context, proto = Context(), server_def(JOBS, "localhost")
        checked("TFE_ContextSetServerDef", context, 600, proto, len(proto))
        print(json.dumps(time_large_tensor(context) | time_small_ops(context)), flush=True)


def one_round(library: Path) -> dict[str, float]:
    variables = {"MILLRACE_LIBRARY": str(library), "LD_LIBRARY_PATH": str(library.parent), "TF_CPP_MIN_LOG_LEVEL": "3"}
    command = "unshare", "--map-root-user", "--net", sys.executable, __file__, "measure"
    variables |= {"no_proxy": "127.0.0.1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    return json.loads(done.stdout) if done.returncode == 0 else sys.exit(done.stderr)


def compare(tensorflow: str, rounds: str = "3") -> None:
    libraries = ROOT / "build/lib/libtensorflow.so", Path(tensorflow).absolute()
    results = [[one_round(library) for library in libraries] for _ in range(int(rounds))]
    print("| | Millrace | TensorFlow | Ratio |\n|---|---|---|---|")
    for title, key in ROWS.items():
        ours, theirs = (median(figures[key] for figures in side) for side in zip(*results, strict=True))
        print(f"| {title} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if role := {"serve": serve, "measure": measure}.get(sys.argv[1]):
        role()
        os._exit(0)  # TensorFlow cannot shut a server down.
    compare(*sys.argv[1:])

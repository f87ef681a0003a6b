"""Times single eager ops on the library in MILLRACE_LIBRARY.

time_ops.py SECONDS [PART_OF_A_NAME...]
"""

import ctypes as c
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from millrace_testing import encode_attr, schema, tf
from millrace_testing.eager import Context, Handle
from timing import Figures, finish, median_ms, sample

F32, F64, I32, C64, C128 = "float32", "float64", "int32", "complex64", "complex128"


@dataclass
class Random:
    """An input that is drawn only if its case runs. Integers lie below `limit`."""

    dtype: str
    shape: tuple[int, ...]
    limit: int = 100

    def draw(self, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        if self.dtype == I32:
            return rng.integers(self.limit, size=self.shape, dtype=np.int32)
        return (rng.random(self.shape, np.float32) - 0.25).astype(self.dtype, copy=False)

    def __str__(self) -> str:
        return "×".join(map(str, self.shape))


class Case:
    def __init__(self, op: str, x: Random, *others: Any, **attrs: Any) -> None:
        self.op, self.inputs, self.attrs = op, (x, *others), attrs
        details = [*map(str, self.inputs), *(f"{key}={value}" for key, value in attrs.items())]
        self.name = f"{op} {x.dtype} {', '.join(details)}"


def products() -> Iterator[Case]:
    everywhere = [(4, 4, 4), (67, 129, 35), (1, 1000, 1000), (511, 513, 509)]
    singles = [(1500, 1500, 1500), (2000, 2000, 1), (20000, 3, 3), (4096, 16, 256), (5000, 300, 10), (7, 50000, 9)]
    for dtype in (F32, F64, I32):
        for rows, depth, columns in everywhere + singles[dtype != F32 :]:
            yield Case("MatMul", Random(dtype, (rows, depth)), Random(dtype, (depth, columns)))
    for dtype in (F32, F64):
        yield Case("MatMul", Random(dtype, (1001, 300)), Random(dtype, (1001, 77)), transpose_a=True)
        yield Case("MatMul", Random(dtype, (3, 1001)), Random(dtype, (999, 1001)), transpose_b=True)
        yield Case("BatchMatMulV2", Random(dtype, (5000, 4, 4)), Random(dtype, (5000, 4, 4)))
        yield Case("BatchMatMulV2", Random(dtype, (48, 77, 26)), Random(dtype, (48, 26, 77)))


def convolutions() -> Iterator[Case]:
    def case(op: str, dtype: str, image: tuple[int, ...], kernel: tuple[int, ...], stride: int = 1) -> Case:
        return Case(op, Random(dtype, image), Random(dtype, kernel), strides=[1, stride, stride, 1], padding="SAME")

    for dtype in (F32, F64, I32):
        yield case("Conv2D", dtype, (1, 8, 8, 3), (3, 3, 3, 4))
        yield case("Conv2D", dtype, (2, 37, 41, 19), (3, 3, 19, 23))
    yield case("Conv2D", F32, (1, 224, 224, 3), (7, 7, 3, 64), 2)
    yield case("Conv2D", F32, (8, 56, 56, 64), (3, 3, 64, 64))
    yield case("Conv2D", F32, (1, 7, 7, 512), (3, 3, 512, 512))
    yield case("Conv2D", F32, (1, 14, 14, 1024), (1, 1, 1024, 256))
    yield case("Conv2D", F32, (1, 512, 512, 1), (5, 5, 1, 1))
    yield case("DepthwiseConv2dNative", F32, (1, 256, 256, 3), (5, 5, 3, 1))
    yield case("DepthwiseConv2dNative", F32, (1, 57, 57, 100), (3, 3, 100, 1))
    yield case("DepthwiseConv2dNative", F64, (1, 57, 57, 24), (3, 3, 24, 2))


def reductions() -> Iterator[Case]:
    for dtype in (F32, F64, I32):
        yield Case("Sum", Random(dtype, (5, 7)), [1])
        yield Case("Sum", Random(dtype, (4_000_001,)), [0])
        yield Case("Sum", Random(dtype, (1001, 1003)), [0])
        yield Case("Max", Random(dtype, (1001, 1003)), [1])
        yield Case("Sum", Random(dtype, (300_000, 3)), [1])
        yield Case("Min", Random(dtype, (300_000, 3)), [0])
        yield Case("Mean", Random(dtype, (61, 127, 33)), [0, 2])
        yield Case("ArgMax", Random(dtype, (257, 1001)), 1)
    yield Case("Mean", Random(F32, (32, 49, 1280)), [1])
    yield Case("ArgMax", Random(F32, (1001, 257)), 0)
    yield Case("Cumsum", Random(F32, (301, 1001)), 1)
    yield Case("Softmax", Random(F32, (1001, 1003)))


def movements() -> Iterator[Case]:
    for dtype in (F32, F64, I32):
        yield Case("Transpose", Random(dtype, (3, 5)), [1, 0])
        yield Case("Transpose", Random(dtype, (1001, 1003)), [1, 0])
        yield Case("GatherV2", Random(dtype, (10, 4)), Random(I32, (3,), 10), 0)
        yield Case("GatherV2", Random(dtype, (100_000,)), Random(I32, (500_000,), 100_000), 0)
        yield Case("ReverseV2", Random(dtype, (9,)), [0])
        yield Case("ReverseV2", Random(dtype, (1001, 1003)), [1])
    yield Case("Transpose", Random(F32, (4096, 4096)), [1, 0])
    yield Case("Transpose", Random(F32, (4, 224, 224, 3)), [0, 3, 1, 2])
    yield Case("Transpose", Random(F32, (4, 3, 224, 224)), [0, 2, 3, 1])
    yield Case("Transpose", Random(F32, (8, 77, 12, 26)), [0, 2, 1, 3])
    yield Case("GatherV2", Random(F32, (30_000, 257)), Random(I32, (4096,), 30_000), 0)
    yield Case("GatherV2", Random(F32, (1001, 1003)), Random(I32, (301,), 1003), 1)
    yield Case("GatherNd", Random(F32, (300, 300, 5)), Random(I32, (50_000, 2), 300))
    yield Case("ReverseV2", Random(F32, (1001, 1003)), [0])
    yield Case("ReverseV2", Random(F32, (480, 640, 3)), [1])
    yield Case("ReverseV2", Random(F32, (480, 640, 3)), [2])


def transforms() -> Iterator[Case]:
    for shape in [(16,), (64, 1024), (100, 1000), (10, 1009), (1 << 20,)]:
        yield Case("FFT", Random(C64, shape))
    yield Case("FFT", Random(C128, (64, 1024)))
    yield Case("FFT2D", Random(C64, (255, 256)))
    yield Case("RFFT", Random(F32, (100, 400)), [400])
    for dtype in (F32, F64, I32):
        for rows, length, k in [(1, 10, 3), (64, 1001, 5), (1, 1_000_000, 100), (33, 2000, 2000), (20_000, 8, 2)]:
            yield Case("TopKV2", Random(dtype, (rows, length), 1 << 30), k)


def measure(context: Context, case: Case, seconds: float) -> Figures:
    """Counts TFE_Execute and the release of its results, but not the building of the op from Python."""
    inputs = [Handle.of(x.draw(seed) if isinstance(x, Random) else x) for seed, x in enumerate(case.inputs)]
    attrs = {name: encode_attr(schema(case.op).attr_types[name], value) for name, value in case.attrs.items()}
    status, outputs = tf.TF_NewStatus(), (c.c_void_p * 2)()
    execute, release = tf.cdll.TFE_Execute, tf.cdll.TFE_DeleteTensorHandle

    def timed_call() -> float:
        op, count = tf.TFE_NewOp(context, case.op, status), c.c_int(len(outputs))
        for handle in inputs:
            tf.TFE_OpAddInput(op, handle, status)
        for name, proto in attrs.items():
            tf.TFE_OpSetAttrValueProto(op, name, proto, len(proto), status)
        arguments = c.c_void_p(op), outputs, c.byref(count), c.c_void_p(status)
        start = time.perf_counter()
        execute(*arguments)
        for i in range(count.value):
            release(c.c_void_p(outputs[i]))
        spent = time.perf_counter() - start
        tf.TFE_DeleteOp(op)
        return spent * 1e3

    results = context.op(case.op, *inputs, **case.attrs)
    answer = sample((results[0] if isinstance(results, list) else results).numpy())
    return {"ms": median_ms(timed_call, seconds), "answer": answer}


def main(seconds: str, *parts: str) -> None:
    context = Context()
    cases = [*products(), *convolutions(), *reductions(), *movements(), *transforms()]
    chosen = [case for case in cases if not parts or any(part in case.name for part in parts)]
    finish({case.name: measure(context, case, float(seconds)) for case in sorted(chosen, key=lambda case: case.op)})


if __name__ == "__main__":
    main(*sys.argv[1:])

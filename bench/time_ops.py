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

F16, F32, F64, C64, C128 = "float16", "float32", "float64", "complex64", "complex128"
U8, I32, I64 = "uint8", "int32", "int64"


@dataclass
class Random:
    """An input that is drawn only if its case runs. Integers lie below `limit`."""

    dtype: str
    shape: tuple[int, ...]
    limit: int = 100

    def draw(self, seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        if self.dtype in (U8, I32, I64):
            return rng.integers(self.limit, size=self.shape, dtype=np.int32).astype(self.dtype, copy=False)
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
        yield Case("BatchMatMulV2", Random(dtype, (20000, 3, 3)), Random(dtype, (20000, 3, 1)))
        yield Case("BatchMatMulV2", Random(dtype, (2000, 9, 7)), Random(dtype, (2000, 10, 7)), adj_y=True)
        yield Case("BatchMatMulV2", Random(dtype, (3000, 1, 64)), Random(dtype, (3000, 64, 1)))
        yield Case("MatMul", Random(dtype, (1000, 1)), Random(dtype, (1, 1000)))
        yield Case("MatMul", Random(dtype, (1, 1_000_000)), Random(dtype, (1_000_000, 1)))
    for dtype in (F16, I64, C64, C128):
        yield Case("MatMul", Random(dtype, (200, 201)), Random(dtype, (201, 203)))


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
    yield case("Conv2D", F32, (4, 1, 4000, 16), (1, 9, 16, 16))
    yield case("Conv2D", F32, (4, 64, 64, 32), (3, 3, 32, 2), 2)
    yield case("Conv2D", F64, (1, 28, 28, 128), (3, 3, 128, 128))
    same = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    for channels, multiplier in [(96, 1), (24, 2)]:
        image, gradient = Random(F32, (8, 28, 28, channels)), Random(F32, (8, 28, 28, channels * multiplier))
        yield Case("DepthwiseConv2dNativeBackpropFilter", image, [3, 3, channels, multiplier], gradient, **same)


def images() -> Iterator[Case]:
    image = Random(F32, (1, 300, 400, 3))
    for size in ([224, 224], [600, 800]):
        yield Case("ResizeBilinear", image, size, half_pixel_centers=True)
        yield Case("ResizeBicubic", image, size, half_pixel_centers=True)
        scale = np.array([size[0] / 300, size[1] / 400], F32)
        yield Case("ScaleAndTranslate", image, size, scale, np.zeros(2, F32), kernel_type="lanczos3")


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
        yield Case("Prod", Random(dtype, (20_000, 30), 2), [1])
        yield Case("Max", Random(dtype, (100_000, 7)), [1])
        yield Case("Sum", Random(dtype, (3, 300_000)), [0])
        yield Case("Sum", Random(dtype, (5000, 20, 5)), [1])
        yield Case("ArgMin", Random(dtype, (100_000, 10)), 1)
        yield Case("Max", Random(dtype, (200_001,)), [0])
        yield Case("UnsortedSegmentSum", Random(dtype, (500_000,)), Random(I32, (500_000,), 1000), 1000)
    for dtype in (U8, I64):
        yield Case("Max", Random(dtype, (1001, 1003)), [1])
        yield Case("Sum", Random(dtype, (1001, 1003)), [0])
    yield Case("Sum", Random(C64, (1001, 1003)), [1])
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
    for dtype in (U8, F64):
        yield Case("ReverseV2", Random(dtype, (480, 640, 3)), [1])
        yield Case("ReverseV2", Random(dtype, (480, 640, 3)), [2])
        yield Case("Transpose", Random(dtype, (480, 640, 3)), [2, 0, 1])
        yield Case("Transpose", Random(dtype, (480, 640, 3)), [1, 0, 2])
    yield Case("ReverseV2", Random(U8, (1001, 1003)), [1])
    yield Case("ReverseV2", Random(F32, (300, 400, 5)), [1])
    yield Case("Transpose", Random(F32, (20_000, 3, 3)), [0, 2, 1])
    yield Case("Transpose", Random(F32, (7, 9, 11, 13, 15)), [4, 2, 0, 3, 1])
    yield Case("GatherV2", Random(F32, (100_000, 5)), Random(I32, (2,), 5), 1)
    yield Case("GatherV2", Random(F32, (500, 1000)), Random(I32, (500, 200), 1000), 1, batch_dims=1)


def integers() -> Iterator[Case]:
    for dtype in (U8, I32, I64):
        for op in ("AddV2", "Mul", "Maximum", "RightShift", "Less"):
            yield Case(op, Random(dtype, (300_000,)), Random(dtype, (300_000,), 7))
        for op in ("FloorDiv", "FloorMod"):
            yield Case(op, Random(dtype, (300_000,)), np.array(7, dtype))


def transforms() -> Iterator[Case]:
    for shape in [(16,), (64, 1024), (100, 1000), (10, 1009), (1 << 20,)]:
        yield Case("FFT", Random(C64, shape))
    yield Case("FFT", Random(C128, (64, 1024)))
    yield Case("FFT2D", Random(C64, (255, 256)))
    yield Case("RFFT", Random(F32, (100, 400)), [400])
    for shape in [(4096,), (3, 30_000), (2000, 32), (16, 8192)]:
        yield Case("IFFT", Random(C64, shape))
    yield Case("FFT", Random(C128, (1 << 16,)))
    yield Case("FFT3D", Random(C64, (32, 32, 32)))
    yield Case("RFFT", Random(F32, (200, 1024)), [1024])
    yield Case("RFFT2D", Random(F32, (512, 512)), [512, 512])
    yield Case("IRFFT", Random(C64, (200, 257)), [512])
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
    cases = [*products(), *convolutions(), *images(), *reductions(), *movements(), *integers(), *transforms()]
    chosen = [case for case in cases if not parts or any(part in case.name for part in parts)]
    finish({case.name: measure(context, case, float(seconds)) for case in sorted(chosen, key=lambda case: case.op)})


if __name__ == "__main__":
    main(*sys.argv[1:])

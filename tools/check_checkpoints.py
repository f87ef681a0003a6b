"""Checks that Millrace and TensorFlow each read the checkpoints that the other writes.

usage: PYTHON_WITH_TENSORFLOW tools/check_checkpoints.py build/lib/libtensorflow.so [COUNT]

Each case is seeded and random: tensors of all dtypes, some cut into slices, saved in shards, merged, and then saved
over. Millrace runs in a process of its own, since the two libraries export the same names.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16", "O"]
# TensorFlow cannot join slices of the other dtypes.
SLICED_DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "f4", "f8", "c8", "c16"]
MANY_TENSORS = 3000  # Their index takes more than one block.

RunOp = Callable[..., Any]


def random_tensors(seed: int) -> dict[str, np.ndarray]:
    rng, tensors = np.random.default_rng(seed), {}
    for i in range(MANY_TENSORS if seed == 0 else rng.integers(1, 20)):
        shape = [int(size) for size in rng.integers(0, 6, rng.integers(0, 4))]
        dtype = rng.choice(DTYPES)
        if seed > 0 and dtype != "O" and rng.random() < 0.2:
            shape = [int(rng.integers(9000, 90000)), 3]
        values = rng.integers(0, 300, shape)
        texts = np.array([rng.bytes(int(n)) for n in values.flat] if dtype == "O" else [], np.object_)
        tensors[f"{rng.bytes(50).hex()}/é{i}"] = texts.reshape(shape) if dtype == "O" else values.astype(dtype)
    return tensors


def pieces(name: str, tensor: np.ndarray) -> Iterator[tuple[str, str, np.ndarray]]:
    if tensor.ndim < 2 or min(tensor.shape) < 2 or tensor.dtype not in SLICED_DTYPES:
        yield name, "", tensor
        return
    whole, rest, half = " ".join(map(str, tensor.shape)), ":-" * (tensor.ndim - 2), len(tensor) // 2
    yield name, f"{whole} 0,{half}:-{rest}", tensor[:half]
    yield name, f"{whole} {half},{len(tensor) - half}:0,1{rest}", tensor[half:, :1]
    yield name, f"{whole} {half},{len(tensor) - half}:1,{tensor.shape[1] - 1}{rest}", tensor[half:, 1:]


def write(run_op: RunOp, prefix: str, seed: int) -> None:
    saved = [piece for name, tensor in random_tensors(seed).items() for piece in pieces(name, tensor)]
    parts = [f"{prefix}_temp/{shard}" for shard in range(min(1 + seed % 3, len(saved)))]
    for _ in range(2):
        for shard, part in enumerate(parts):
            names, slices, tensors = map(list, zip(*saved[shard :: len(parts)], strict=True))
            run_op("SaveV2", part, names, slices, tensors)
        run_op("MergeV2Checkpoints", parts, prefix)


def check(run_op: RunOp, prefix: str, seed: int) -> None:
    tensors = random_tensors(seed)
    dtypes = [tensor.dtype for tensor in tensors.values()]
    restored = run_op("RestoreV2", prefix, list(tensors), [""] * len(tensors), dtypes=dtypes)
    for got, want in zip(restored if isinstance(restored, list) else [restored], tensors.values(), strict=True):
        np.testing.assert_array_equal(np.asarray(got, want.dtype), want, f"seed {seed}", strict=True)


def run_in_tensorflow(op: str, *inputs: Any, **attrs: Any) -> Any:
    import tensorflow as tf

    function = getattr(tf.raw_ops, op)
    names = {"MergeV2Checkpoints": ["checkpoint_prefixes", "destination_prefix"]}.get(
        op, ["prefix", "tensor_names", "shape_and_slices", "tensors"]
    )
    if op == "SaveV2":
        inputs = (*inputs[:3], [tf.constant(x, tf.as_dtype(x.dtype)) for x in inputs[3]])
    results = function(**dict(zip(names, inputs, strict=False)), **attrs)
    return [result.numpy() for result in results] if op == "RestoreV2" else None


def millrace_side(folder: str, count: int) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests/python"))
    from millrace_testing import run_op

    for seed in range(count):
        check(run_op, f"{folder}/theirs{seed}", seed)
        write(run_op, f"{folder}/ours{seed}", seed)


def main() -> None:
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 50
    if os.path.isdir(sys.argv[1]):
        return millrace_side(sys.argv[1], count)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(count):
            write(run_in_tensorflow, f"{folder}/theirs{seed}", seed)
        environment = os.environ | {"MILLRACE_LIBRARY": os.path.abspath(sys.argv[1])}
        subprocess.run([sys.executable, __file__, folder, str(count)], env=environment, check=True)
        for seed in range(count):
            check(run_in_tensorflow, f"{folder}/ours{seed}", seed)
    print(f"each side read all {count} of the other's checkpoints")


if __name__ == "__main__":
    main()

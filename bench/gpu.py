#!/usr/bin/env python3
"""The checks that need a real GPU. Run it after `./dev build cuda all tests`, in a Python with PyTorch and JAX.

It prints each check or figure with "ok" or "MISS", and exits with 1 after any miss.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from gpu_models import MODELS
from timing import Figures, median_ms, milliseconds

ROOT = Path(__file__).parents[1]
BIN, LIBRARY = ROOT / "build/bin", ROOT / "build/lib/libtensorflow.so"
LEAST_SHARE_OF_COPY, LEAST_LEAD_ON_PYTORCH, MOST_ERROR = 0.8, 2, 1e-4
COLUMNS = 4096
# One op for each kind of kernel.
SANITIZED_OPS = "AddV2 ReverseV2 Transpose Sum Softmax MatMul Conv2D MaxPool GatherV2 UnsortedSegmentSum Cumsum TopKV2"

# Whether it was met, and what to print.
Outcomes = Iterator[tuple[bool, str]]


def run(*command: object) -> subprocess.CompletedProcess[str]:
    folders = [str(ROOT / "tests/python"), os.environ.get("PYTHONPATH", "")]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders)), "MILLRACE_TEST_DEVICE": "GPU"}
    return subprocess.run([*map(str, command)], env=variables, capture_output=True, text=True)


def passes(*command: object) -> tuple[bool, str]:
    done = run(*command)
    last_lines = (done.stdout + done.stderr).strip().splitlines()[-30 if done.returncode else -1 :]
    return done.returncode == 0, "\n      ".join([" ".join(map(str, command)), *last_lines])


def figures_of(*command: object) -> Figures:
    done = run(*command)
    if done.returncode:
        raise RuntimeError(done.stderr.strip()[-1000:])
    return json.loads(done.stdout.splitlines()[-1])


def check_ops(options: argparse.Namespace) -> list[object]:
    """The command, for all cases but those whose recorded answer is known to be wrong."""
    cases, corpus = ROOT / "build/gpu_ops.jsonl.xz", options.conformance / "ops.jsonl.xz"
    cases.write_bytes(subprocess.check_output([ROOT / "tools/right_cases.sh", corpus]))
    device = f"/device:{options.device.upper()}:0"
    return [sys.executable, options.conformance / "check_ops.py", "--device", device, "--cases", cases, LIBRARY]


def tests(options: argparse.Namespace) -> Outcomes:
    yield passes(BIN / "test_cuda", "--gtest_brief=1")
    yield passes(BIN / "test_gpu", "--gtest_brief=1")
    yield passes(BIN / "test_service", "--gtest_brief=1", "--gtest_filter=*/GPU")


def conformance(options: argparse.Namespace) -> Outcomes:
    yield passes(*check_ops(options))
    yield passes(
        "env", f"MILLRACE_DEVICE={options.device}", sys.executable, options.conformance / "check_models.py", LIBRARY
    )


def sanitizer(options: argparse.Namespace) -> Outcomes:
    ops = check_ops(options) if options.conformance else None
    for tool in "memcheck", "racecheck", "synccheck":
        # The tests make calls fail on purpose.
        under = "compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no"
        yield passes(*under, BIN / "test_cuda", "--gtest_brief=1", "--gtest_filter=-*Forked*")
        yield passes(*under, BIN / "test_gpu", "--gtest_brief=1")
        if ops:
            yield passes(*under, *ops, *SANITIZED_OPS.split())


def copy_ms(size: int, options: argparse.Namespace) -> float:
    """PyTorch's copy of as many bytes, waited for as an execution is."""
    import torch

    source, target = torch.zeros(2, size, dtype=torch.uint8, device="cuda" if options.device == "gpu" else "cpu")
    wait = torch.cuda.synchronize if options.device == "gpu" else lambda: None
    return median_ms(lambda: milliseconds(lambda: (target.copy_(source), wait())), options.seconds)


def bandwidth(options: argparse.Namespace) -> Outcomes:
    size = options.megabytes << 20
    copy = copy_ms(size, options)
    types = {"f32": "float32", "s32": "int32", "pred": "bool", "c64": "complex64", "c128": "complex128"}
    cases = [("elementwise", "f32", "a = T multiply(x, x)\n b = T tanh(a)\n c = T add(b, x)\n y = T maximum(c, a)")]
    cases += [(f"reverse {axes}", t, f"y = T reverse(x), dimensions={axes}") for t in types for axes in ("{0}", "{1}")]
    with tempfile.TemporaryDirectory() as folder:
        module, array = Path(folder, "module.hlo"), Path(folder, "x.npy")
        for name, element, body in cases:
            rows = size // COLUMNS // np.dtype(types[element]).itemsize
            np.save(array, np.ones((rows, COLUMNS), types[element]))
            module.write_text(f"f {{ x = T parameter(0)\n {body} }}".replace("T", f"{element}[{rows},{COLUMNS}]"))
            job = module, "--input", array, "--device", options.device, "--bench", options.seconds
            ms = figures_of(BIN / "millrace", "hlo", *job)["median_ms"]
            yield (
                copy / ms >= LEAST_SHARE_OF_COPY,
                f"{name} {element}: {2e-6 * size / ms:.0f} GB/s, {copy / ms:.0%} of a copy",
            )


def latency(options: argparse.Namespace) -> Outcomes:
    for model in MODELS:
        ours, torch, jax = (
            figures_of(sys.executable, ROOT / "bench/gpu_models.py", contender, model, options.seconds, options.device)
            for contender in ("Millrace", "PyTorch", "JAX")
        )
        answer = np.array(ours["answer"])
        error = max(float(np.linalg.norm(answer - peer["answer"]) / np.linalg.norm(answer)) for peer in (torch, jax))
        is_met = error <= MOST_ERROR and ours["ms"] * LEAST_LEAD_ON_PYTORCH <= torch["ms"] and ours["ms"] < jax["ms"]
        times = f"Millrace {ours['ms']:.4f} ms, PyTorch eager {torch['ms']:.4f} ms, JAX {jax['ms']:.4f} ms"
        yield is_met, f"{model}: {times}; the answers differ by {error:.0e}"


def main() -> None:
    checks = {check.__name__: check for check in (tests, latency, bandwidth, conformance, sanitizer)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CHECK", help=f"of {', '.join(checks)}; default: all")
    parser.add_argument("--conformance", type=Path, metavar="DIR", help="the folder that holds check_ops.py")
    parser.add_argument("--seconds", type=float, default=1, help="for each timing")
    parser.add_argument("--megabytes", type=int, default=1024, help="of each array whose bandwidth is timed")
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu", help="cpu tries the script itself")
    options = parser.parse_args()
    if unknown := set(options.names) - set(checks):
        parser.error(f"there is no check {unknown.pop()}")
    misses = 0
    for name in options.names or checks:
        try:
            if name == "conformance" and not options.conformance:
                raise RuntimeError("not run, since it needs --conformance")
            for is_met, text in checks[name](options):
                print("ok   " if is_met else "MISS ", text, flush=True)
                misses += not is_met
        except (RuntimeError, OSError, ImportError) as error:
            print(f"MISS  {name}: {error}", flush=True)
            misses += 1
    sys.exit(misses > 0)


if __name__ == "__main__":
    main()

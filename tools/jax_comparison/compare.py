#!/usr/bin/env python3
"""Holds `millrace hlo` to JAX's results, times the two, or records modules for the tests. It needs JAX."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from corners import CORNERS, REPLICATED
from functions import CASES, Array, Inputs

ROOT = Path(__file__).parents[2]
# Of the largest magnitude in each result. The two sum in different orders and have their own exp and tanh.
TOLERANCE = 1e-4


@dataclass
class Module:
    lowered: Any
    arguments: list[Any]
    replicas: int

    @classmethod
    def make(cls, name: str, tiny: bool) -> "Module":
        function, *arguments = (CASES | CORNERS | REPLICATED)[name](Inputs(tiny))
        staged = function if name in REPLICATED else jax.jit(function, keep_unused=True)
        return cls(staged.lower(*arguments), arguments, 2 if name in REPLICATED else 1)

    @property
    def text(self) -> str:
        return self.lowered.as_text(dialect="hlo")

    def run_jax(self) -> list[Array]:
        return [np.asarray(result) for result in jax.tree.leaves(self.lowered.compile()(*self.arguments))]

    def run_millrace(self, millrace: str, *options: str) -> tuple[list[Array], str]:
        """The results, and what it printed."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "module.hlo").write_text(self.text)
            command = [millrace, "hlo", f"{folder}/module.hlo", f"--replicas={self.replicas}", f"--output={folder}/out"]
            for i, argument in enumerate(jax.tree.leaves(self.arguments)):
                np.save(folder / f"{i}.npy", argument)
                command.append(f"--input={folder}/{i}.npy")
            printed = subprocess.run([*command, *options], capture_output=True, text=True, check=True).stdout
            return [np.load(path) for path in sorted(folder.glob("out/*.npy"), key=lambda p: int(p.stem))], printed


def check(name: str, options: argparse.Namespace) -> bool:
    module = Module.make(name, options.tiny)
    try:
        for ours, theirs in zip(module.run_millrace(options.millrace)[0], module.run_jax(), strict=True):
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0) if theirs.dtype.kind in "fc" else 0
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE * float(scale), strict=True)
    except (AssertionError, subprocess.CalledProcessError) as error:
        print(f"{name}: {getattr(error, 'stderr', error)}")
        return False
    return True


def record(name: str, folder: Path) -> None:
    module = Module.make(name, tiny=True)
    arrays = {f"input{i}": array for i, array in enumerate(jax.tree.leaves(module.arguments))}
    arrays |= {f"result{i}": array for i, array in enumerate(module.run_jax())}
    (folder / f"{name}.hlo").write_text(module.text)
    np.savez_compressed(folder / f"{name}.npz", replicas=module.replicas, **arrays)


def milliseconds(action: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(action())
    return (time.perf_counter() - start) * 1e3


def measure(name: str, options: argparse.Namespace) -> tuple[float, float]:
    """Prints a row of the table, and returns how many times faster Millrace compiles and runs."""
    module = Module.make(name, tiny=False)
    their_compile = milliseconds(module.lowered.compile)
    compiled, arguments = module.lowered.compile(), jax.device_put(module.arguments)
    times: list[float] = []
    while len(times) < 10 or sum(times) < options.seconds * 1e3:
        times.append(milliseconds(lambda: compiled(*arguments)))
    their_run = statistics.median(times)
    ours = json.loads(module.run_millrace(options.millrace, f"--bench={options.seconds}")[1])
    ratios = their_compile / ours["compile_ms"], their_run / ours["median_ms"]
    cells = their_compile, ours["compile_ms"], ratios[0], their_run, ours["median_ms"], ratios[1]
    print(f"| {name} | {' | '.join(f'{cell:.0f}' if cell >= 100 else f'{cell:.3g}' for cell in cells)} |", flush=True)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "time", "record"])
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--millrace", default=str(ROOT / "build/bin/millrace"))
    parser.add_argument("--tiny", action="store_true", help="check at tiny sizes")
    parser.add_argument("--seconds", type=float, default=0.15, help="how long each side runs each function")
    options = parser.parse_intermixed_args()

    if options.action == "time":
        # The first compilation in a process also starts XLA, which is not counted.
        jax.jit(lambda x: x @ x + 1)(np.eye(2))
        ratios = [measure(name, options) for name in options.names or CASES]
        compiling, running = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
        print(f"geometric means: compiles {compiling:.1f}x and runs {running:.2f}x as fast as JAX {jax.__version__}")
        return
    jax.config.update("jax_num_cpu_devices", 2)
    if options.action == "record":
        folder = ROOT / "tests/data/hlo"
        for name in options.names or [path.stem for path in folder.glob("*.hlo")]:
            record(name, folder)
        return
    verdicts = [check(name, options) for name in options.names or CASES | CORNERS | REPLICATED]
    print(f"{sum(verdicts)} of {len(verdicts)} give JAX's results")
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()

"""Runs one contender on one job, in a fresh process, and checks its answer."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import installs
import numpy as np
from installs import ROOT
from timing import Figures

OURS, REFERENCE, NEWEST = "Millrace", "TensorFlow", "newest TF"
XLA, NEWEST_XLA, OPENVINO, ONNX_RUNTIME = "XLA", "newest XLA", "OpenVINO", "ONNX Runtime"
TENSORFLOWS = [REFERENCE, NEWEST]
PEERS = [*TENSORFLOWS, XLA, NEWEST_XLA, OPENVINO, ONNX_RUNTIME]

MOST_ERROR = 1e-3  # The relative L2 distance from TensorFlow's answer, as in compare.py.
TIMER = ROOT / "build/bin/bench_timer"


class Failure(Exception):
    """The contender gave no answer, or a wrong one."""


@dataclass
class Setting:
    threads: int = 0
    callers: int = 1
    variables: dict[str, str] = field(default_factory=dict)


def library_of(contender: str) -> Path:
    if contender == OURS:
        return ROOT / "build/lib/libtensorflow.so"
    if contender in (NEWEST, NEWEST_XLA):
        return installs.newest_tensorflow()
    return installs.reference() / "lib/libtensorflow.so"


def run(contender: str, *command: object, setting: Setting | None = None, stdin: bytes = b"") -> Figures:
    setting = setting or Setting()
    folders = ROOT / "tests/python", ROOT / "tools", installs.shared() / "conformance"
    variables = {"TF_CPP_MIN_LOG_LEVEL": "3", "OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": ":".join(map(str, folders))}
    if contender not in (OPENVINO, ONNX_RUNTIME):
        library = library_of(contender)
        variables |= {"MILLRACE_LIBRARY": str(library), "LD_LIBRARY_PATH": str(library.parent)}
    # Not every pool obeys a thread count, so the process gets only that many cores.
    cores = sorted(os.sched_getaffinity(0))[: setting.threads or None]
    done = subprocess.run(
        [*map(str, command)],
        env={**os.environ, **variables, **setting.variables},
        input=stdin,
        capture_output=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    if done.returncode:
        last_words = (done.stderr or done.stdout).decode(errors="replace").strip().rpartition("\n")[2]
        raise Failure(last_words[:160] or f"exit status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])


def run_script(contender: str, script: str, *arguments: object) -> Figures:
    return run(contender, sys.executable, ROOT / "bench" / script, *arguments)


def check_answer(got: np.ndarray, expected: np.ndarray) -> None:
    if got.size != expected.size:
        raise Failure(f"the answer has {got.size} elements, not {expected.size}")
    error = np.linalg.norm(got.ravel() - expected.ravel())
    if not error <= MOST_ERROR * np.linalg.norm(expected):
        raise Failure(f"the answer is off by {error / np.linalg.norm(expected):.1e}")


def time_model(contender: str, folder: Path, seconds: float, setting: Setting) -> Figures:
    """For a folder in make.py's form."""
    with tempfile.NamedTemporaryFile() as answer:
        job = seconds, setting.threads, setting.callers, folder
        if contender in (OPENVINO, ONNX_RUNTIME):
            script = installs.peers() / "bin/python", ROOT / "bench/time_peer.py", contender.lower().replace(" ", "")
            figures = run(contender, *script, *job, answer.name, setting=setting)
        else:
            signatures = {name: ports for name, *ports in map(str.split, (folder / "tensors.txt").open())}
            ports, x = signatures["xla" if XLA in contender else "serving_default"], np.load(folder / "input.npy")
            command = TIMER, library_of(contender), "model", *job, *ports, answer.name, *x.shape
            figures = run(contender, *command, setting=setting, stdin=x.tobytes())
        check_answer(np.fromfile(answer.name, np.float32), np.load(folder / "expected.npy"))
    return figures

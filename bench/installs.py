"""The peers and the models, each set up under build/benchmarks on first use unless a variable says where it is."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HOME = ROOT / "build/benchmarks"
VARIABLES = """\
MILLRACE_REFERENCE  a conda environment with TensorFlow 2.19.1, its C library and Keras
MILLRACE_PEERS      a virtual environment with openvino, onnxruntime, tf2onnx and the newest tensorflow-cpu
MILLRACE_WORKLOADS  the nine workloads as make.py writes them
MILLRACE_MODELS     where the other models are kept
MILLRACE_SHARED     the folder with conformance/ and workloads/ (../shared)
"""


def place(variable: str, default: Path) -> Path:
    return Path(os.environ.get(f"MILLRACE_{variable}", default)).absolute()


def prepare(*command: str | Path, check: bool = True, **variables: str) -> None:
    print("Running", *command, file=sys.stderr)
    environment = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", **variables}
    subprocess.run(command, env=environment, stdout=sys.stderr, check=check)


@functools.cache
def shared() -> Path:
    folder = place("SHARED", ROOT.parent / "shared")
    if not (folder / "workloads/make.py").exists():
        sys.exit(
            f"The benchmarks need the shared workloads and models, which are not in {folder}. Set MILLRACE_SHARED."
        )
    return folder


@functools.cache
def reference() -> Path:
    folder = place("REFERENCE", HOME / "reference")
    if not (folder / "lib/libtensorflow.so").exists():
        if "MILLRACE_REFERENCE" in os.environ or not shutil.which("micromamba"):
            sys.exit(f"No TensorFlow in {folder}. Name one in MILLRACE_REFERENCE, or unset it and install micromamba.")
        packages = "python=3.12", "tensorflow-cpu=2.19.1", "libtensorflow=2.19.1=*cpu*", "keras"
        prepare("micromamba", "create", "--yes", "--prefix", folder, "--channel", "conda-forge", *packages)
    return folder


@functools.cache
def peers() -> Path:
    folder = place("PEERS", HOME / "peers")
    if not any(folder.glob("lib/*/site-packages/tf2onnx")):
        if "MILLRACE_PEERS" in os.environ:
            sys.exit(f"MILLRACE_PEERS names {folder}, which has no tf2onnx.")
        prepare(sys.executable, "-m", "venv", folder)
        prepare(folder / "bin/pip", "install", "--quiet", "openvino", "onnxruntime", "tensorflow-cpu", "tf2onnx")
    return folder


def newest_tensorflow() -> Path:
    return next(peers().glob("lib/*/site-packages/tensorflow/libtensorflow_cc.so.2"))


def models(variable: str, names: list[str]) -> list[Path]:
    """Exports those that are missing, and converts them to ONNX where tf2onnx can."""
    root = place(variable, HOME / "models")
    if missing := [name for name in names if not (root / name).exists()]:
        script = ROOT / "bench/make_models.py"
        prepare(reference() / "bin/python", script, root, *missing, PYTHONPATH=str(shared() / "workloads"))
    for name in missing:
        if not name.startswith("train_") and (root / name / "input.npy").exists():
            convert = peers() / "bin/python", "-m", "tf2onnx.convert", "--signature_def", "serving_default"
            prepare(*convert, "--saved-model", root / name, "--output", root / name / "model.onnx", check=False)
    return [root / name for name in names]


@functools.cache
def dispatch_timer() -> Path:
    program = HOME / "time_capi"
    if not program.exists():
        HOME.mkdir(exist_ok=True)
        prepare("c++", "-std=c++17", "-O2", shared() / "workloads/time_capi.cc", "-ldl", "-o", program)
    return program

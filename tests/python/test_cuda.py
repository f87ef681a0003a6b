"""The CUDA module as users meet it, on the mock in tests/cuda/mock. Each scenario has its own process."""

import ctypes
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from millrace_testing import Code, Graph, Session, raises
from millrace_testing.eager import Context
from millrace_testing.library import BUILD
from numpy import float32, int32
from numpy.testing import assert_allclose, assert_array_equal

HERE = Path(__file__).parent
MOCK = BUILD / "mock_cuda"
GPU = "/device:GPU:0"

pytestmark = pytest.mark.skipif(not (MOCK / "libcuda.so.1").exists(), reason="./dev build cuda has not been run")


def on_mock(*command, **settings):
    variables = {"LD_LIBRARY_PATH": MOCK, "MILLRACE_CACHE_DIR": MOCK / "cache", "PYTHONPATH": HERE, **settings}
    done = subprocess.run(
        command, env=os.environ | {k: str(v) for k, v in variables.items()}, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def play(scenario, **settings):
    return on_mock(sys.executable, "-c", f"import test_cuda; test_cuda.{scenario.__name__}()", **settings)


def calls(function):
    return ctypes.CDLL("libcuda.so.1").mock_cuda_calls(function.encode())


def test_placement():
    report = on_mock(sys.executable, "-m", "pytest", "-q", HERE / "test_placement.py", "-k", "GPU")
    assert "passed" in report and "skipped" not in report


def test_devices_are_listed_or_their_absence_is_explained():
    assert on_mock(BUILD / "bin/millrace", "devices", MOCK_CUDA_DEVICES=2).count("Mock GPU") == 2
    assert "CUDA_ERROR_NO_DEVICE" in on_mock(BUILD / "bin/millrace", "devices", MOCK_CUDA_DEVICES=0)


def test_the_module_links_nothing_of_nvidias_and_never_searches_the_working_folder():
    dynamic = subprocess.check_output(["readelf", "-d", BUILD / "lib/libmillrace_cuda.so"], text=True)
    assert not re.search(r"NEEDED.*\[lib(cu|nv)", dynamic)
    assert all(path.startswith("$ORIGIN") for path in re.search(r"runpath: \[(.*)]", dynamic)[1].split(":"))


def test_nvidias_wheels_are_found_beside_the_package(tmp_path):
    shutil.copytree(BUILD / "lib", tmp_path / "millrace/lib", symlinks=True)
    (tmp_path / "nvidia/cu13").mkdir(parents=True)
    (tmp_path / "nvidia/cu13/lib").symlink_to(MOCK)
    assert "GPU:0" in on_mock(BUILD / "bin/millrace", "devices", LD_LIBRARY_PATH=tmp_path / "millrace/lib")


def work_on_the_cpu():
    g = Graph()
    assert Session(g).run(g.op("Neg", float32(1), device="/cpu:0")) == -1
    assert calls("cuDevicePrimaryCtxRetain") == 0


@pytest.mark.parametrize("devices", [0, 1])
def test_the_cpu_takes_nothing_of_a_gpu(devices):
    play(work_on_the_cpu, MOCK_CUDA_DEVICES=devices)


def work_that_nobody_placed():
    g = Graph()
    x = g.placeholder()
    y, session = g.op("Neg", x), Session(g)
    for size, launches in (1000, 0), (1 << 20, 1):
        assert_array_equal(session.run(y, {x: np.ones(size, float32)}), np.full(size, -1))
        assert calls("cuLaunchKernel") == launches


def test_only_large_work_goes_to_the_gpu_unasked():
    play(work_that_nobody_placed)


def run_out_of_memory():
    g = Graph()
    size = g.placeholder(int32, [])
    ramp = g.op("Cumsum", g.op("Fill", g.op("Pack", [size]), g.op("Cast", size, DstT=float32)), int32(0), device=GPU)
    session = Session(g)
    for _ in range(2):
        with raises(Code.RESOURCE_EXHAUSTED, "GPU:0"):
            session.run(ramp, {size: int32(1 << 20)})
        assert_array_equal(session.run(ramp, {size: int32(3)}), [3, 6, 9])


@pytest.mark.parametrize("setting", ["MOCK_CUDA_MEMORY", "MILLRACE_DEVICE_MEMORY_LIMIT"])
def test_a_session_outlives_a_full_device(setting):
    play(run_out_of_memory, **{setting: 1 << 20})


def run_a_network():
    """Prints how many kernels were compiled, and launches, graphs and products made, in all and in the last run."""
    random, g = np.random.default_rng(0), Graph()
    weights = [random.normal(0, 0.3, (24, 24)).astype(float32) for _ in range(4)]
    y = x = g.placeholder(float32, [20, 24])
    for weight in weights:
        y = g.op("Tanh", g.op("MatMul", y, weight, transpose_b=True, device=GPU))
    session = Session(g)
    for _ in range(6):
        before = calls("cuLaunchKernel"), calls("cuGraphLaunch")
        expected = fed = random.normal(size=(20, 24)).astype(float32)
        for weight in weights:
            expected = np.tanh(expected @ weight.T)
        assert_allclose(session.run(y, {x: fed}), expected, atol=1e-5)
    last = calls("cuLaunchKernel") - before[0], calls("cuGraphLaunch") - before[1]
    print(calls("nvrtcCreateProgram"), calls("gemm") > 0, *last)


def test_a_steady_run_is_one_graph():
    assert play(run_a_network).split()[1:] == ["False", "0", "1"]
    assert play(run_a_network, MILLRACE_CUDA_VENDOR_FLOPS=0).split()[1:] == ["True", "0", "1"]


def test_the_libraries_and_graphs_can_be_turned_off():
    report = play(run_a_network, MILLRACE_CUDA_VENDOR_FLOPS=0, MILLRACE_CUDA_DISABLE="cublas,graphs")
    assert report.split()[1:] == ["False", "4", "0"]


def test_kernels_are_compiled_once_and_again_after_damage(tmp_path):
    assert [play(run_a_network, MILLRACE_CACHE_DIR=tmp_path).split()[0] for _ in range(2)] == ["1", "0"]
    [entry] = (tmp_path / "kernels").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9] + b"destroyed")
    assert play(run_a_network, MILLRACE_CACHE_DIR=tmp_path).split()[0] == "1"


def use_two_gpus():
    context = Context()
    first = context.op("Neg", float32([1, 2]), device=GPU)
    second = context.op("AddV2", first, first, device="/device:GPU:1")
    assert_array_equal(context.op("Mul", first, second, device=GPU).numpy(), [2, 8])
    assert calls("cuDevicePrimaryCtxRetain") == 2


def test_tensors_pass_between_gpus():
    play(use_two_gpus, MOCK_CUDA_DEVICES=2)


def fork():
    context = Context()
    assert context.op("Neg", float32(1), device=GPU).numpy() == -1
    if (child := os.fork()) == 0:
        with raises(Code.FAILED_PRECONDITION, "fork before"):
            context.op("Neg", float32(1), device=GPU)
        os._exit(0 if context.op("Neg", float32(1), device="/cpu:0").numpy() == -1 else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_forked_child_keeps_only_the_cpu():
    play(fork)

"""Service replicas across the processes of an MPI job, on this machine alone."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from millrace_testing.library import BUILD

EXAMPLE = BUILD / "bin/data_parallel"
MODULE = BUILD / "lib/libmillrace_mpi.so"

needs_mpi = pytest.mark.skipif(not MODULE.exists() or not shutil.which("mpirun"), reason="MPI is not installed")


def mpirun(processes, *command):
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--timeout", "100"]
    shared_memory = {"pml": "ob1", "btl": "self,vader", "plm": "isolated", "oob_tcp_if_include": "lo"}
    settings = {f"OMPI_MCA_{name}": value for name, value in shared_memory.items()}
    settings["OMPI_MCA_mpi_yield_when_idle"] = "1"
    return subprocess.run(
        ["mpirun", *options, "-n", str(processes), *command],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=120,
    )


def scenario(processes, name):
    return mpirun(processes, BUILD / "bin/mpi_scenarios", "--gtest_brief=1", f"--gtest_filter={name}")


@needs_mpi
def test_two_ranks_reach_the_weights_that_one_process_does():
    alone = subprocess.check_output(EXAMPLE, text=True).splitlines()
    job = mpirun(2, EXAMPLE)
    assert job.returncode == 0, job.stderr
    assert sorted(job.stdout.splitlines()) == sorted(alone * 2)


@needs_mpi
@pytest.mark.parametrize(
    ("processes", "name"),
    [(2, "Job.*"), (3, "Job.*"), (2, "Host.*"), (2, "Ending.OneProcessLeavesEarly"), (2, "Large.*")],
)
def test_scenario(processes, name):
    job = scenario(processes, name)
    assert job.returncode == 0, job.stdout + job.stderr
    assert job.stdout.count("[  PASSED  ]") == processes and "] 0 tests" not in job.stdout


@needs_mpi
def test_killing_one_rank_ends_the_job_with_an_error():
    assert scenario(2, "Ending.OneProcessIsKilled").returncode == 128 + 9


@needs_mpi
@pytest.mark.parametrize("device", ["CPU", "SYCL", "GPU"])
def test_hlo_runs_across_ranks(device, tmp_path, monkeypatch):
    needed = {"CPU": MODULE, "SYCL": BUILD / "lib/libmillrace_sycl.so", "GPU": BUILD / "mock_cuda/libcuda.so.1"}
    if not needed[device].exists():
        pytest.skip(f"there is no {device} device")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(needed[device].parent))
    Path("sum.hlo").write_text(
        "add { a = f32[] parameter(0)\n b = f32[] parameter(1)\n c = f32[] add(a, b) }\n"
        "main { x = f32[2] parameter(0)\n y = f32[2] all-reduce(x), to_apply=add\n z = f32[2] multiply(x, y) }"
    )
    np.save("x.npy", np.float32([[1, 2], [10, 20]]))
    job = mpirun(2, BUILD / "bin/millrace", "hlo", "sum.hlo", "-i", "x.npy", "-r", "2", "-d", device, "-o", "out")
    assert job.returncode == 0, job.stderr
    assert [np.load(f"out/{name}.npy").tolist() for name in ("0", "replica1/0")] == [[11, 44], [110, 440]]
    assert job.stdout.count("replica1/0") == 1


def test_the_core_links_no_mpi():
    assert "libmpi" not in subprocess.check_output(["ldd", BUILD / "lib/libmillrace.so"], text=True)


def test_without_the_module_the_error_says_what_to_do(tmp_path):
    for folder, pattern in ("bin", EXAMPLE.name), ("lib", "libmillrace.so*"):
        (tmp_path / folder).mkdir()
        for file in (BUILD / folder).glob(pattern):
            shutil.copy(file, tmp_path / folder)
    launched = os.environ | {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"}
    run = subprocess.run(tmp_path / "bin" / EXAMPLE.name, env=launched, capture_output=True, text=True)
    assert run.returncode == 1
    assert "MILLRACE_MPI=0" in run.stderr and "mpi module is not installed" in run.stderr
    subprocess.check_output(tmp_path / "bin" / EXAMPLE.name, env=launched | {"MILLRACE_MPI": "0"})

"""The Python package among threads, processes and signals."""

import multiprocessing
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import millrace
import numpy as np
import pytest
from millrace_testing import Graph
from millrace_testing.library import ROOT
from test_control_flow import function
from test_package import HLO

PACKAGE = ROOT / "build/python"
SIZE = 256


@pytest.fixture
def product(tmp_path):
    """Large enough to start the thread pool."""
    graph = Graph()
    graph.op("MatMul", graph.placeholder(np.float32, [None, SIZE]), np.ones((SIZE, SIZE), np.float32), name="y")
    (tmp_path / "graph.pb").write_bytes(graph.graph_def())
    return millrace.load(tmp_path / "graph.pb", threads=2)


def batches(count):
    return [np.full((SIZE, SIZE), i, np.float32) for i in range(count)]


def test_many_threads_share_a_model(product):
    with ThreadPoolExecutor(4) as pool:
        assert [set(outputs["y"].flat) for outputs in pool.map(product, batches(8))] == [{SIZE * i} for i in range(8)]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_uses_what_its_parent_has_run(product):
    module, arguments = millrace.HloModule(HLO, replicas=2), [(np.ones(500), (0, False))] * 2

    def work():
        assert product(batches(2)[1])["y"][-1, -1] == SIZE and module.run_replicas(arguments)[1][1][0] == 2

    work()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_model_goes_to_spawned_workers(product):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert [outputs["y"][0, 0] for outputs in pool.map(product, batches(2))] == [0, SIZE]


@pytest.fixture
def counter(tmp_path):
    """It counts x down to 0, and so never ends for an infinity."""
    graph = Graph()
    positive = function(lambda f, x: [f.op("Greater", x, np.float32(0))], np.float32)
    less = function(lambda f, x: [f.op("Sub", x, np.float32(1))], np.float32)
    graph.op("While", [graph.placeholder(np.float32, [])], cond=positive, body=less, name="y")
    (tmp_path / "graph.pb").write_bytes(graph.graph_def())
    return tmp_path / "graph.pb"


@pytest.mark.parametrize("call", ["model(inf)", "model.debug(1e7)", "model.profile(1, seconds=inf)"])
def test_ctrl_c_stops_a_run_and_the_model_goes_on(counter, call):
    """The signal comes from a Python thread, which runs only if the call has let go of the GIL."""
    script = f"""if True:
        import millrace, os, signal, threading, time
        from math import inf
        model = millrace.load({str(counter)!r})
        for attempt in range(2):
            signal.signal(signal.SIGINT, signal.default_int_handler)  # As a notebook does before each cell.
            time.sleep(0.02)
            try:
                threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
                {call}
            except KeyboardInterrupt:
                print("stopped", model(3)["y"])"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=PACKAGE, text=True, timeout=60)
    assert printed == "stopped 0.0\n" * 2


def test_a_program_with_its_own_handler_gets_its_run_finished(counter):
    model, seen = millrace.load(counter), []
    model(1)
    before = signal.signal(signal.SIGINT, lambda *_: seen.append(True))
    try:
        with ThreadPoolExecutor() as pool:
            pool.submit(lambda: (time.sleep(0.02), signal.raise_signal(signal.SIGINT)))
            assert model.profile(1, seconds=0.1).runs > 0
    finally:
        signal.signal(signal.SIGINT, before)
    assert seen == [True]


def test_the_command_comes_with_the_package():
    printed = subprocess.check_output([sys.executable, "-m", "millrace", "--version"], cwd=PACKAGE, text=True)
    assert printed == f"millrace {millrace.__version__}\n"

"""The library is a guest: it leaves the host's process as it found it, and serves it the same under any load."""

import ctypes as c
import ctypes.util
import locale
import os
import platform
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from millrace_testing import Graph, Session, run_op, take_buffer, tf
from millrace_testing.eager import Context
from millrace_testing.library import LIBRARY
from millrace_testing.models import copy_model, load_saved_model, signature_of
from millrace_testing.processes import in_new_process, needs_plain_build, resident_megabytes


def network():
    """A session, its input and its output. It is large enough for the thread pool."""
    g, random = Graph(), np.random.RandomState(0)
    x = g.placeholder(np.float32, [None, 256])
    hidden = g.op("Tanh", g.op("MatMul", x, random.randn(256, 256).astype(np.float32)))
    y = g.op("Sum", g.op("Softmax", g.op("MatMul", hidden, random.randn(256, 300).astype(np.float32))), 0)
    return g, x, y


def use_every_kind_of_thread():
    g, x, y = network()
    session, context = Session(g, threads=2), Context(is_async=True)
    session.run(y, {x: np.ones((256, 256), np.float32)})
    context.op("Neg", np.ones(100_000, np.float32)).numpy()
    return session, context


def status_of(task, *fields):
    text = Path(f"/proc/self/task/{task}/status").read_text()
    return [re.search(rf"^{field}:\s*(.*)", text, re.M)[1] for field in fields]


def own_threads():
    return [task for task in os.listdir("/proc/self/task") if status_of(task, "Name") == ["millrace"]]


def stay_unnoticed():
    libm, upward = c.CDLL(ctypes.util.find_library("m")), {"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]
    tiny = np.float32(1e-38)

    def state():
        is_flushed = tiny / np.float32(16) == 0
        signals = status_of(os.getpid(), "SigBlk", "SigIgn")
        # The C library takes two real-time signals for itself once there is a second thread.
        caught = int(*status_of(os.getpid(), "SigCgt"), 16) & (2**31 - 1)
        return libm.fegetround(), is_flushed, locale.setlocale(locale.LC_ALL), signals, caught

    operands = np.float32([1]), np.float32([1e-9])
    libm.fesetround(upward)
    before = state()
    kept = use_every_kind_of_thread()
    assert run_op("AddV2", *operands) == 1
    assert state() == before

    # Its threads take none of the host's signals, and sleep when there is no work.
    assert own_threads() and all(int(*status_of(task, "SigBlk"), 16) & 0x4002 == 0x4002 for task in own_threads())
    time.sleep(0.5)
    start = time.process_time()
    time.sleep(0.5)
    assert time.process_time() - start < 0.005
    del kept


def test_signals_locale_and_float_mode_stay_and_idle_threads_sleep():
    in_new_process(stay_unnoticed)


def fork_while_busy():
    g, x, y = network()
    session, feeds = Session(g, threads=2), {x: np.ones((256, 256), np.float32)}
    expected = session.run(y, feeds)
    for _ in range(10):
        if (child := os.fork()) == 0:
            os._exit(not all(np.array_equal(each.run(y, feeds), expected) for each in (session, Session(g, threads=2))))
        assert np.array_equal(session.run(y, feeds), expected)
        assert os.waitpid(child, 0)[1] == 0


@needs_plain_build
def test_a_child_forked_while_the_pool_spins_uses_old_and_new_sessions():
    in_new_process(fork_while_busy, PYTHONWARNINGS="ignore")


@pytest.mark.skipif(not shutil.which("nm"), reason="needs binutils")
@pytest.mark.parametrize("name", ["libtensorflow.so.2", "libmillrace.so"])
def test_no_symbol_can_meet_a_hosts_protobuf_or_allocator(name):
    symbols = subprocess.run(["nm", "-DC", LIBRARY.with_name(name)], capture_output=True, text=True, check=True).stdout
    assert not re.search("protobuf|absl|grpc", symbols)
    defined = re.findall(r"^\w+ [^Aa] (.*)", symbols, re.M)
    assert defined and all(re.match("TFE?_|(.*[ *])?millrace", symbol) for symbol in defined)


def test_eight_threads_get_the_bits_that_one_gets():
    g, x, y = network()
    batches = [np.random.RandomState(rows).randn(rows, 256).astype(np.float32) for rows in (1, 7, 64, 300)] * 8
    alone, shared = Session(g, threads=1), Session(g, threads=4)
    with ThreadPoolExecutor(8) as pool:
        results = [*pool.map(lambda batch: shared.run(y, {x: batch}).tobytes(), batches)]
    assert results == [alone.run(y, {x: batch}).tobytes() for batch in batches[:4]] * 8


@pytest.mark.parametrize(
    ("name", "inputs", "output", "expected"),
    [
        ("affine", {"x": [[1.0, 0, 1]], "times": 2}, "y", [[12.5, 15.5]]),
        ("vocabulary", {"words": ["two", "ten"]}, "ids", [2, -1]),
    ],
)
def test_a_models_files_may_be_emptied_before_its_first_run(tmp_path, name, inputs, output, expected):
    folder, meta_graph = copy_model(name, tmp_path), tf.TF_NewBuffer()
    session = load_saved_model(folder, meta_graph=meta_graph)
    tensors = {key: session.graph[x] for key, x in signature_of(take_buffer(meta_graph), "serving_default").items()}
    for path in filter(Path.is_file, folder.rglob("*")):
        os.truncate(path, 0)
    assert session.run(tensors[output], {tensors[key]: x for key, x in inputs.items()}).tolist() == expected


def keep_memory_flat(folder):
    g = Graph()
    x = g.placeholder()
    y, session = g.op("Softmax", g.op("Exp", x)), Session(g)

    def cycle(numbers):
        for number in numbers:
            session.run(y, {x: np.ones((1 + number % 50, 1 + number // 50), np.float32)})
            if number % 10 == 0:
                load_saved_model(folder)

    cycle(range(1000))
    before = resident_megabytes()
    cycle(range(1000, 2500))
    assert resident_megabytes() - before < 1


@needs_plain_build
def test_new_shapes_and_new_loads_take_no_more_memory(tmp_path):
    in_new_process(keep_memory_flat, str(copy_model("vocabulary", tmp_path)))

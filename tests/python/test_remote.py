"""Ops, functions and variables on other tasks."""

import concurrent.futures
import ctypes as c
import json
import os
import re
import signal
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from millrace_testing import RESOURCE, Code, Graph, checked, raises, take_buffer, tf
from millrace_testing.cluster import (
    HAS_MODULE,
    MILLRACE,
    Cluster,
    RawCall,
    copy,
    device,
    devices_of,
    eventually,
    fixed64,
    free_addresses,
    full_device,
    server_def,
)
from millrace_testing.eager import Context, Handle
from millrace_testing.library import LIBRARY
from millrace_testing.processes import in_new_process, needs_plain_build
from numpy import float32, int32
from numpy.testing import assert_allclose, assert_array_equal
from wire_format import Message, encode

pytestmark = pytest.mark.skipif(not HAS_MODULE, reason="this build has no remote module")

FIRST, SECOND, CLIENT = device(0), device(1), device(0, "localhost")
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


@pytest.fixture(scope="module")
def cluster():
    with Cluster(2) as workers:
        yield workers


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def context(cluster, request):
    joined = cluster.connect(request.param)
    yield joined
    joined.delete()


def variable(context, value, where, name=ANONYMOUS):
    handle = context.op("VarHandleOp", dtype=float32, shape=None, shared_name=name, device=where)
    if value is not None:
        context.op("AssignVariableOp", handle, float32(value))
    return handle


def read(context, handle):
    return context.op("ReadVariableOp", handle, dtype=float32).numpy()


def define(context, name, build, *dtypes):
    """`build` gets a graph and the arguments, and returns the results."""
    graph = Graph()
    arguments = [graph.placeholder(dtype) for dtype in dtypes]
    function = graph.to_function(name, arguments, build(graph, *arguments))
    checked("TFE_ContextAddFunction", context, function)
    return function


def add_and_read(graph, handle, x):
    update = graph.op("AssignAddVariableOp", handle, x)
    return [graph.op("ReadVariableOp", handle, dtype=float32, after=[update])]


def test_the_core_links_neither_grpc_nor_protobuf():
    linked = subprocess.check_output(["ldd", LIBRARY], text=True)
    assert "libmillrace" in linked and "grpc" not in linked and "protobuf" not in linked


def test_devices_are_listed_and_found_by_partial_names(context):
    assert devices_of(context) == [CLIENT, FIRST, SECOND]
    for name, want in ("/job:worker", FIRST), ("/job:worker/task:1", SECOND), ("/cpu:0", CLIENT):
        assert full_device(context.op("Neg", float32(1), device=name)) == want
    with raises(Code.INVALID_ARGUMENT, "there is no device"):
        context.op("Neg", float32(1), device=device(2))


def test_the_client_takes_its_name_from_the_cluster(cluster):
    context = cluster.connect(job="chief")
    assert full_device(context.op("Neg", float32(1), device="/cpu:0")) == device(0, "chief")
    assert context.op("Neg", context.op("Neg", float32(3), device=FIRST)).numpy() == 3


@pytest.mark.parametrize(
    "value",
    [
        float32(1.5),
        np.zeros((0, 3), np.int64),
        np.array([b"", b"short", b"long" * 100], object),
        np.arange(3000, dtype=np.complex128),
        np.arange(100_001) % 3 == 0,
        np.arange(3_000_000, dtype=float32).reshape(3, -1),
    ],
    ids=lambda value: f"{value.dtype}{value.shape}",
)
def test_a_tensor_is_copied_between_any_two_tasks(context, value):
    handle = value
    for target in FIRST, FIRST, SECOND, FIRST, CLIENT:
        handle = copy(context, handle, target)
        assert full_device(handle) == target
        assert checked("TFE_TensorHandleNumElements", handle) == value.size
    assert_array_equal(handle.numpy(), value, strict=True)


def test_inputs_come_from_wherever_they_are(context):
    x = np.arange(5000, dtype=float32)
    local, far = Handle.of(x), context.op("Square", x, device=SECOND)
    for _ in range(2):
        total = context.op("AddN", [local, far, context.op("Neg", local, device=FIRST)], device=FIRST)
        assert_array_equal(total.numpy(), x + x * x - x)
    values, indices = context.op("TopKV2", far, int32(2), device=FIRST)
    assert_array_equal(indices.numpy(), [4999, 4998])
    assert_array_equal(context.op("Neg", values).numpy(), -(x * x)[:-3:-1])


@needs_plain_build
def test_a_result_stays_on_the_worker_until_it_is_read_and_goes_with_its_handle():
    with Cluster() as cluster:
        context, before = cluster.connect(), cluster.megabytes()
        large = context.op("Fill", int32([100, 1 << 18]), float32(1), device=FIRST)
        assert checked("TFE_TensorHandleDim", large, 0) == 100
        assert cluster.megabytes() > before + 90
        large.delete()
        eventually(lambda: cluster.megabytes() < before + 20)
        unread = context.op("Fill", int32([1000]), float32(1), device=FIRST)
        cluster.kill(0)
        with raises(Code.UNAVAILABLE):
            unread.numpy()


def test_a_long_chain_keeps_its_order(context):
    x, total = Handle.of(float32(0)), variable(context, 0, FIRST)
    for _ in range(1500):
        x = context.op("AddV2", x, float32(1), device=FIRST)
        context.op("AssignAddVariableOp", total, x)
    assert (x.numpy(), read(context, total)) == (1500, 1500 * 1501 / 2)


def test_a_failure_in_a_batch_spares_what_came_before_and_stops_what_follows(cluster):
    context = cluster.connect(is_async=True)
    count, large = variable(context, 0, FIRST), copy(context, np.ones((700, 700), float32), FIRST)
    context.wait()
    after = []
    with raises(Code.INVALID_ARGUMENT, "division by zero"):
        context.op("MatMul", large, large, device=FIRST)  # What follows gathers behind this.
        before = [context.op("Neg", context.op("Neg", float32([i]), device=FIRST), device=FIRST) for i in range(3)]
        failed = context.op("FloorDiv", int32(1), int32(0), device=FIRST)
        after.append(context.op("Neg", float32(1), device=FIRST))
        context.op("AssignAddVariableOp", count, float32(1))
        context.wait()
    with raises(Code.INVALID_ARGUMENT):
        context.op("Neg", float32(1))
    for poisoned in failed, *after:
        with raises(Code.INVALID_ARGUMENT, "division by zero"):
            poisoned.numpy()
    assert [checked("TFE_TensorHandleNumDims", each) for each in before] == [1, 1, 1]
    assert [each.numpy()[0] for each in before] == [0, 1, 2]
    tf.TFE_ContextAsyncClearError(context)
    assert read(context, count) == 0


def test_one_thread_s_failures_do_not_reach_another(cluster):
    context = cluster.connect()

    def divide(divisor):
        for i in range(100):
            if divisor:
                assert context.op("FloorDiv", int32(i), int32(divisor), device=FIRST).numpy() == i // divisor
                continue
            with raises(Code.INVALID_ARGUMENT):
                context.op("FloorDiv", int32(i), int32(0), device=FIRST)

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        list(threads.map(divide, [0, 1, 0, 3]))


def test_a_lent_buffer_is_given_back_on_the_caller_s_thread(context):
    memory, threads = np.ones((1 << 18) + 16, float32), []
    aligned = memory[-memory.ctypes.data % 64 // 4 :][: 1 << 18]
    give_back = c.CFUNCTYPE(None, c.c_void_p, c.c_size_t, c.c_void_p)(lambda *_: threads.append(threading.get_ident()))
    tensor = tf.TF_NewTensor(1, (c.c_int64 * 1)(1 << 18), 1, aligned.ctypes.data, aligned.nbytes, give_back, None)
    handle = Handle(checked("TFE_NewTensorHandle", tensor))
    tf.TF_DeleteTensor(tensor)
    total = context.op("Sum", handle, int32(0), device=FIRST)
    handle.delete()
    assert total.numpy() == 1 << 18
    eventually(lambda: context.wait() or threads)
    assert threads == [threading.get_ident()]


def test_a_resource_cannot_move(context):
    with raises(Code.UNIMPLEMENTED, "cannot leave"):
        copy(context, variable(context, 1, FIRST), SECOND)


def test_clients_share_variables_by_name_unless_they_ask_not_to(cluster):
    first, second, isolated = cluster.connect(), cluster.connect(), cluster.connect(config=encode({15: 1}))
    variable(first, 7, FIRST, "shared")
    handle = variable(second, None, FIRST, "shared")
    first.delete()
    assert read(second, handle) == 7
    with raises(Code.FAILED_PRECONDITION):
        read(isolated, variable(isolated, None, FIRST, "shared"))


def test_a_function_brings_those_that_it_calls_and_can_be_replaced(context):
    for op, want in ("Neg", -4), ("Square", 16):
        inner = define(context, "inner", lambda g, x, op=op: [g.op(op, x)], float32)
        define(context, "outer", lambda g, x, f=inner: [g.op("PartitionedCall", [x], Tout=[float32], f=f)], float32)
        result = context.op("outer", float32(4), device=SECOND)
        assert (full_device(result), result.numpy()) == (SECOND, want)
        for name in "outer", "inner":
            checked("TFE_ContextRemoveFunction", context, name)


@pytest.mark.parametrize("home", [FIRST, CLIENT])
@pytest.mark.parametrize("where", [None, FIRST, SECOND, CLIENT])
def test_a_function_updates_a_variable_on_any_task(context, home, where):
    define(context, "step", lambda g, *inputs: [g.op("Square", *add_and_read(g, *inputs))], RESOURCE, float32)
    handle = variable(context, [1, 2], home)
    results = [context.op("step", handle, float32([1, 1]), device=where) for _ in range(2)]
    assert full_device(results[0]) == (where or home)
    assert_array_equal([each.numpy() for each in results], [[4, 9], [9, 16]])


def test_a_function_s_nodes_run_on_the_tasks_that_they_name(context):
    def build(graph, x):
        sine = graph.op("Sin", x, device="/job:worker/task:1")
        return [sine, graph.op("Exp", sine, device=FIRST), graph.op("Neg", sine, device="/device:GPU:7")]

    define(context, "spread", build, float32)
    results = context.op("spread", float32(1), device=CLIENT)
    assert [*map(full_device, results)] == [SECOND, FIRST, CLIENT]
    assert_allclose([each.numpy() for each in results], [np.sin(1), np.exp(np.sin(1)), -np.sin(1)], 1e-6)


def test_loops_and_branches_span_tasks(context):
    types = RESOURCE, RESOURCE, float32
    low = define(context, "low", lambda g, a, b, x: add_and_read(g, a, x), *types)
    high = define(context, "high", lambda g, a, b, x: add_and_read(g, b, x), *types)

    def body(graph, a, b, i):
        is_low = graph.op("Less", i, float32(3))
        added = graph.op("If", is_low, [a, b, i], then_branch=low, else_branch=high, Tout=[float32])
        return [a, b, graph.op("AddV2", i, float32(1), after=[added])]

    define(context, "body", body, *types)
    define(context, "below_six", lambda g, a, b, i: [g.op("Less", i, float32(6))], *types)
    a, b = variable(context, 0, FIRST), variable(context, 0, SECOND)
    *_, count = context.op("While", [a, b, float32(0)], cond="below_six", body="body")
    assert (count.numpy(), read(context, a), read(context, b)) == (6, 0 + 1 + 2, 3 + 4 + 5)


def test_a_switch_and_merge_loop_spans_tasks(context):
    def build(graph, x):
        def double(inner, value):
            return [inner.op("AddV2", value, value, device=SECOND)]

        return graph.while_loop(lambda inner, value: inner.op("Less", value, float32(100)), double, [x])

    define(context, "doubling", build, float32)
    assert [context.op("doubling", float32(x), device=FIRST).numpy() for x in (3, 500)] == [192, 500]


def test_the_parts_of_a_partitioned_function_exchange_tensors(cluster):
    """As TensorFlow's client sends them. Each part has to send before its last input can arrive."""

    def ask(task, method, request):
        code, reply = RawCall(cluster.addresses[task], method, request).result()
        assert code == Code.OK
        return Message(reply)

    def node(name, op, *inputs, **attrs):
        return {1: name, 2: op, 3: inputs, 5: [{1: attr, 2: value} for attr, value in attrs.items()]}

    def route(name, sender):
        incarnation = int.from_bytes(Message(devices[sender]).raw(6), "little")
        ends = {"send_device": {2: device(sender)}, "recv_device": {2: device(1 - sender)}}
        return ends | {"tensor_name": {2: name}, "send_device_incarnation": {3: incarnation}}

    devices, f32 = [ask(task, "GetStatus", b"").all(1)[0] for task in (0, 1)], {6: 1}
    first = {
        1: {1: "part", 2: {1: "x", 3: 1}, 3: {1: "y", 3: 1}},
        3: [
            node("in", "_Recv", tensor_type=f32, **route("back", 1)),
            node("out", "_Send", "x", T=f32, **route("on", 0)),
        ],
        4: {1: "y", 2: "in:tensor:0"},
    }
    second = {
        1: {1: "part"},
        3: [
            node("in", "_Recv", tensor_type=f32, **route("on", 0)),
            node("both", "_UnaryOpsComposition", "in:tensor:0", T=f32, op_names={1: {2: ["Relu", "Square", "Neg"]}}),
            node("swish", "_MklSwish", "both:y:0"),
            node("out", "_Send", "swish:activations:0", T=f32, **route("back", 1)),
        ],
    }
    calls = []
    for task, part in enumerate([first, second]):
        definition = server_def({"worker": cluster.addresses}, "worker", task)
        ask(task, "CreateContext", encode({1: definition, 6: devices}) + fixed64(7, 5))
        ask(task, "Enqueue", fixed64(1, 5) + encode({3: {4: {1: part, 2: 1}}}))
    for task, inputs in enumerate([{2: {1: 1, 5: 3.0}}, []]):
        request = fixed64(1, 5) + encode({2: {1: -1, 2: "part", 6: device(task), 8: 77, 10: inputs}})
        calls.append(RawCall(cluster.addresses[task], "RunComponentFunction", request))
    (code, reply), other = (call.result() for call in calls)
    assert (code, other) == (Code.OK, (Code.OK, b""))
    assert Message(reply).message(2).floats(5) == [pytest.approx(-9 / (1 + np.exp(9)), rel=1e-5)]


def test_an_update_adds_and_drops_workers_and_keeps_the_state_of_the_others():
    with Cluster() as cluster:
        context = cluster.connect()
        kept = variable(context, 5, FIRST)
        cluster.addresses += free_addresses(1)
        cluster.start(1)
        checked("TFE_ContextUpdateServerDef", context, 600, *cluster.client_def())
        there = context.op("Neg", context.op("ReadVariableOp", kept, dtype=float32), device=SECOND)
        assert context.op("Neg", there, device=FIRST).numpy() == 5
        cluster.addresses.pop()
        checked("TFE_ContextUpdateServerDefWithTimeout", context, 600, *cluster.client_def(), 5000)
        assert (devices_of(context), read(context, kept)) == ([CLIENT, FIRST], 5)
        with raises(Code.UNAVAILABLE, "left the cluster"):
            there.numpy()

        other = Context()
        checked("TFE_ContextSetServerDefWithTimeout", other, 600, *cluster.client_def(), 5000, True)
        with raises(Code.ABORTED):
            read(context, kept)
        checked("TFE_ContextSetServerDef", context, 600, *cluster.client_def())
        assert context.op("Neg", float32(1), device=FIRST).numpy() == -1


def test_a_server_starts_serves_and_stops():
    proto = server_def({"worker": ["127.0.0.1:0"]}, "worker")
    tf.TF_DeleteServer(checked("TF_NewServer", proto, len(proto)))
    server = checked("TF_NewServer", proto, len(proto))
    address = tf.TF_ServerTarget(server).decode().removeprefix("grpc://")
    same_port = server_def({"worker": [address]}, "worker")
    with raises(Code.UNAVAILABLE, "cannot listen"):
        checked("TF_NewServer", same_port, len(same_port))
    checked("TF_ServerStart", server)
    with Cluster([address], start=False) as cluster, concurrent.futures.ThreadPoolExecutor() as threads:
        joined, context = threads.submit(checked, "TF_ServerJoin", server), cluster.connect()
        assert context.op("Neg", float32(1), device=FIRST).numpy() == -1 and not joined.done()
        checked("TF_ServerStop", server)
        joined.result(5)
        with raises(Code.UNAVAILABLE):
            context.op("Neg", float32(1), device=FIRST)
    with raises(Code.FAILED_PRECONDITION):
        checked("TF_ServerStart", server)
    tf.TF_DeleteServer(checked("TF_NewServer", same_port, len(same_port)))
    tf.TF_DeleteServer(server)


def check_the_signal_masks_of_a_client():
    with Cluster() as cluster:
        context = cluster.connect()
        assert context.op("Neg", float32(1), device=FIRST).numpy() == -1
        threads = [each for each in Path("/proc/self/task").iterdir() if each.name != str(os.getpid())]
        masks = [int(re.search(r"SigBlk:\s*(\w+)", (each / "status").read_text())[1], 16) for each in threads]
    assert masks and all(mask >> (signal.SIGINT - 1) & 1 for mask in masks)


def test_grpc_s_threads_leave_signals_to_the_host():
    in_new_process(check_the_signal_masks_of_a_client)


def test_deleting_a_server_wakes_the_threads_that_joined_it():
    proto = server_def({"worker": ["127.0.0.1:0"]}, "worker")
    server = checked("TF_NewServer", proto, len(proto))
    checked("TF_ServerStart", server)
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        joined = [threads.submit(checked, "TF_ServerJoin", server) for _ in range(4)]
        assert not concurrent.futures.wait(joined, timeout=1).done
        tf.TF_DeleteServer(server)
        assert [each.result(5) for each in joined] == [None] * 4


@pytest.mark.parametrize(
    ("proto", "code", "text"),
    [
        (b"\xff", Code.INVALID_ARGUMENT, ""),
        (server_def({"a": ["127.0.0.1:0"]}, "b"), Code.INVALID_ARGUMENT, "no job 'b'"),
        (server_def({"a": ["127.0.0.1:0"]}, "a", 1), Code.INVALID_ARGUMENT, "no task 1"),
        (server_def({"a": [":0"]}, "a"), Code.INVALID_ARGUMENT, "host:port"),
        (server_def({"a": ["127.0.0.1:70000"]}, "a"), Code.INVALID_ARGUMENT, "port"),
        (server_def({"a": ["127.0.0.1:0"]}, "a") + encode({5: "mpi"}), Code.NOT_FOUND, "protocol"),
    ],
)
def test_a_wrong_server_def_is_refused(proto, code, text):
    with raises(code, text):
        checked("TF_NewServer", proto, len(proto))
    with raises(code, text):
        checked("TFE_ContextSetServerDef", Context(), 0, proto, len(proto))


def test_a_local_only_context_takes_a_text_server_def_and_checks_its_peers(cluster):
    text = f"""job_name: "chief" protocol: "grpc"
        cluster {{ job {{ name: "chief" tasks {{ key: 0 value: "127.0.0.1:0" }} }}
                   job {{ name: "worker" tasks {{ key: 0 value: "{cluster.addresses[0]}" }} }} }}"""
    proto, context = take_buffer(checked("TFE_GetServerDef", text)), Context()
    assert Message(proto).text(2) == "chief"
    checked("TFE_InitializeLocalOnlyContext", context, 0, proto, len(proto))
    assert devices_of(context) == [device(0, "chief")]
    checked("TFE_CollectiveOpsCheckPeerHealth", context, "/job:worker/replica:0/task:0", 5000)
    with raises(Code.INVALID_ARGUMENT, "has no /job:worker/replica:0/task:1"):
        checked("TFE_ContextCheckAlive", context, "/job:worker/replica:0/task:1")
    with raises(Code.FAILED_PRECONDITION, "Coordination service"):
        checked("TFE_WaitAtBarrier", context, "barrier", 1)


def test_the_worker_command_reads_tf_config_and_stops_on_a_signal():
    [address] = free_addresses(1)
    config = {"cluster": {"ps": ["127.0.0.1:0", address]}, "task": {"type": "ps", "index": 1}}
    environment = {**os.environ, "TF_CONFIG": json.dumps(config)}
    with subprocess.Popen([MILLRACE, "worker"], env=environment, stdout=subprocess.PIPE, text=True) as worker:
        greeting = worker.stdout.readline()
        worker.terminate()
        assert (greeting, worker.wait(5)) == (f"Serving /job:ps/task:1 at grpc://{address}\n", 0)
    refused = subprocess.run([MILLRACE, "worker"], env={"TF_CONFIG": "{"}, capture_output=True, text=True)
    assert refused.returncode == 1 and "cannot read TF_CONFIG" in refused.stderr

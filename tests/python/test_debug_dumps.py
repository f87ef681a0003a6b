"""The debug ops, watches, and step stats."""

from pathlib import Path

import numpy as np
import pytest
from millrace_testing import Code, Graph, Session, raises, run_op, take_buffer, tf
from millrace_testing.command import working_folder  # noqa: F401
from millrace_testing.models import load_saved_model, write_saved_model
from numpy.testing import assert_array_equal
from wire_format import Message, encode

f32 = np.float32
DEVICE = "_tfdbg_device_,job_localhost,replica_0,task_0,device_CPU_0"
DTYPES = {1: np.float32, 2: np.float64, 9: np.int64}


def watch(*nodes, op="DebugIdentity", output=0, url="file://dump"):
    return encode({6: {4: [{1: node, 2: output, 3: op, 4: url} for node in nodes]}})


def dumps(folder="dump"):
    """[(watch key, flat values)] in order of time."""
    paths = sorted(Path(folder).rglob("*_Debug*"), key=lambda path: path.name.rpartition("_")[2])
    values = [Message(path.read_bytes()).message(5).message(1) for path in paths]
    return [(x.text(7), np.frombuffer(x.message(8).raw(4), DTYPES[x.message(8).number(1)]).tolist()) for x in values]


def test_feeds_constants_and_forwarding_nodes_can_be_watched():
    g = Graph()
    x = g.placeholder(name="x")
    product = g.op("Mul", x, g.constant(f32(3), name="three"), name="a/product")
    y = g.op("Neg", g.op("Identity", product, name="a/same"))
    session = Session(g)
    assert_array_equal(session.run(y, {x: f32([1, 2])}, options=watch("a/same", "a/product", "three", "x")), [-3, -6])
    session.run(y, {x: f32([5, 5])})
    assert dumps() == [
        ("x:0:DebugIdentity", [1, 2]),
        ("three:0:DebugIdentity", [3]),
        ("a/product:0:DebugIdentity", [3, 6]),
        ("a/same:0:DebugIdentity", [3, 6]),
    ]
    assert len([*Path("dump", DEVICE).glob("a/same_0_DebugIdentity_*")]) == 1


def test_a_loop_dumps_each_iteration():
    g = Graph()
    [last] = g.while_loop(
        lambda g, x: g.op("Less", x, f32(5)), lambda g, x: [g.op("Mul", x, f32(2), name="twice")], [f32(1)]
    )
    [name] = [name for name in g.names() if name.endswith("twice")]
    assert Session(g).run(last, options=watch(name)) == 8
    assert [values for _, values in dumps()] == [[2], [4], [8]]


def test_calls_and_their_nodes_can_be_watched():
    inner, g = Graph(), Graph()
    argument = inner.placeholder()
    square = inner.op("Square", argument, name="square")
    function = inner.to_function("both", [argument], [inner.op("Neg", argument), inner.op("Neg", square)])
    results = g.op("PartitionedCall", [f32([3])], Tout=[f32, f32], f=function, name="call")
    Session(g).run(results, options=watch("call", output=1) + watch("call/square"))
    assert dumps() == [("call/square:0:DebugIdentity", [9]), ("call:1:DebugIdentity", [-9])]


def test_a_summary_of_every_node_can_be_muted():
    g = Graph()
    x = g.placeholder()
    y = g.op("AsString", g.op("Square", g.op("Neg", x), name="square"))
    options = watch("*", op="DebugNumericSummary(mute_if_healthy=true;upper_bound=10)", output=-1)
    Session(g).run(y, {x: f32([1, 4])}, options=options)
    [(key, summary)] = dumps()
    assert (key, summary[:8]) == ("square:0:DebugNumericSummary", [1, 2, 0, 0, 0, 0, 1, 1])


@pytest.mark.parametrize(
    "options, code, text",
    [
        (watch("z"), Code.NOT_FOUND, "cannot watch 'z'"),
        (watch("y", output=1), Code.INVALID_ARGUMENT, "output 1 of 'y'"),
        (watch("y", op="Neg"), Code.INVALID_ARGUMENT, "not a debug op"),
        (watch("y", op="DebugNumericSummary(lower_bound=low)"), Code.INVALID_ARGUMENT, "must be a number"),
        (watch("y", url="dump"), Code.UNAVAILABLE, "file://"),
        (watch("y", url="file://taken/dump"), Code.FAILED_PRECONDITION, "taken/dump"),
    ],
)
def test_bad_watches(options, code, text):
    Path("taken").touch()
    g = Graph()
    with raises(code, text):
        Session(g).run(g.op("Neg", f32(1), name="y"), options=options)


def test_a_name_stays_inside_the_folder(tmp_path):
    g = Graph()
    Session(g).run(g.op("Neg", f32(1), name="../../../y"), options=watch("../../../y", url="file://a/b/dump"))
    run_op("DebugIdentity", f32(1), device_name="/../..", tensor_name="/../../z:0", debug_urls=["file://a/b/dump"])
    assert len(dumps("a/b/dump")) == 2
    assert all(path.is_relative_to(tmp_path / "a/b/dump") for path in tmp_path.rglob("*") if path.is_file())


def test_a_model_dumps_only_where_it_may(tmp_path, monkeypatch):
    g = Graph()
    g.op("DebugNanCount", f32([np.nan, 1]), tensor_name="x:0", debug_urls=[f"file://{tmp_path}/dump"], name="count")
    session = load_saved_model(write_saved_model(tmp_path / "model", g))
    with raises(Code.PERMISSION_DENIED):
        session.run(session.graph["count"])
    assert not Path("dump").exists()
    monkeypatch.setenv("MILLRACE_ALLOW_PATHS", f"{tmp_path}/dump")
    assert session.run(session.graph["count"]) == [1]
    assert dumps() == [("x:0:DebugNanCount", [1])]


@pytest.mark.parametrize(
    "op, values, kinds",
    [
        ("CheckNumerics", [np.inf, np.nan], "Inf and NaN"),
        ("CheckNumericsV2", [1, -np.inf], "-Inf"),
        ("CheckNumericsV2", [np.inf, np.nan, -np.inf], "-Inf, +Inf, and NaN"),
    ],
)
def test_check_numerics_says_what_it_saw(op, values, kinds):
    with raises(Code.INVALID_ARGUMENT, f"loss : Tensor had {kinds} values"):
        run_op(op, f32(values), message="loss")


def test_a_trace_level_fills_step_stats():
    g = Graph()
    x = g.placeholder()
    y = g.op("AsString", g.op("Relu", g.op("MatMul", x, x, name="product"), name="relu"), name="text")

    def stats(level):
        metadata = tf.TF_NewBuffer()
        Session(g).run(y, {x: np.ones((64, 64), f32)}, options=encode({1: level}), metadata=metadata)
        return Message(take_buffer(metadata))

    assert 1 not in stats(0)
    device = stats(3).message(1).message(1)
    assert device.text(1) == "/job:localhost/replica:0/task:0/device:CPU:0"
    nodes = device.messages(2)
    assert [node.text(8) for node in nodes] == ["product = MatMul()", "relu = Relu()", "text = AsString()"]
    assert nodes[0].number(2) <= nodes[2].number(2) and nodes[2].number(5) > 0


def test_version_three_files_a_tensor_under_its_user():
    run_op("DebugIdentityV3", f32(2), io_of_node="c/d", is_input=True, io_index=2, debug_urls=["file://dump"])
    [path] = Path("dump/node-io-dump").glob("step-*/c-d:in:2_*")
    assert Message(path.read_bytes()).message(5).message(1).message(8).floats(4) == [2]

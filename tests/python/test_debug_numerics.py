"""MILLRACE_CHECK_NUMERICS, which must hold in fused code."""

import re

import numpy as np
import pytest
from millrace_testing import Code, Graph, Session, StatusError, raises
from millrace_testing.eager import Context
from numpy.testing import assert_array_equal

f32 = np.float32


@pytest.fixture(autouse=True)
def checking(monkeypatch):
    monkeypatch.setenv("MILLRACE_CHECK_NUMERICS", "1")


def finding(session, fetch, feeds, targets=()):
    with pytest.raises(StatusError) as caught:
        session.run(fetch, feeds, targets)
    assert caught.value.code == Code.INVALID_ARGUMENT
    return caught.value.message.removeprefix("MILLRACE_CHECK_NUMERICS: ")


def variable(g, value, name):
    handle = g.op("VarHandleOp", dtype=f32, shape=np.shape(value), shared_name=name)
    return handle, g.op("AssignVariableOp", handle, f32(value))


def image(g, y):
    return g.op("Reshape", y, np.int32([1, 2, 2, 1]))


SWALLOWERS = {
    "relu6": lambda g, y: g.op("Relu6", y),
    "tanh": lambda g, y: g.op("Tanh", y),
    "sigmoid": lambda g, y: g.op("Sigmoid", y),
    "reciprocal": lambda g, y: g.op("Reciprocal", y),
    "minimum": lambda g, y: g.op("Min", y, np.int32(0)),
    "argmax": lambda g, y: g.op("ArgMax", y, np.int32(0)),
    "compare": lambda g, y: g.op("Less", y, f32(1)),
    "select": lambda g, y: g.op("SelectV2", [True, True, True, False], y, f32(0)),
    "slice": lambda g, y: g.op("Slice", y, np.int32([0]), np.int32([2])),
    "gather": lambda g, y: g.op("GatherV2", y, np.int32([1]), np.int32(0)),
    "cast": lambda g, y: g.op("Cast", y, DstT=np.int32),
    "stride": lambda g, y: g.op("Conv2D", image(g, y), f32([[[[1]]]]), strides=[1, 2, 2, 1], padding="VALID"),
    "host": lambda g, y: g.op("AsString", y),
}


@pytest.mark.parametrize("swallower", SWALLOWERS)
def test_an_overflow_is_found_though_it_vanishes(swallower):
    g = Graph()
    x = g.placeholder(name="x")
    y = SWALLOWERS[swallower](g, g.op("Neg", g.op("Neg", g.op("Exp", x, name="layer/exp"))))
    session = Session(g)
    session.run(y, {x: f32([1, 2, 3, 4])})
    message = finding(session, y, {x: f32([1, 2, 3, 100])})
    assert message.startswith("node 'layer/exp' (Exp) made 1 +Inf at [3] of output 0")
    assert "input 'x' float32[4]: min 1, mean 26.5, max 100" in message
    session.run(y, {x: f32([1, 2, 3, 4])})


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_the_first_nan_is_named(dtype):
    g = Graph()
    x = g.placeholder(dtype)
    y = g.op("Sum", g.op("Square", g.op("Sqrt", x, name="root")), np.int32(0))
    message = finding(Session(g), y, {x: np.array([[1, 4, -1], [-2, 0, 1]], dtype)})
    assert message.startswith("node 'root' (Sqrt) made 2 NaN, the first at [0,2] of output 0")


def test_checking_changes_no_bit(monkeypatch):
    g, random = Graph(), np.random.default_rng(1)
    x = g.placeholder()
    hidden = g.op("MatMul", x, f32(random.normal(size=(33, 17))))
    fetches = [g.op("Softmax", g.op("Relu6", hidden)), g.op("Tanh", g.op("Mul", hidden, f32(-0.0)))]
    feeds = {x: f32(random.normal(size=(5, 33)))}
    checked = Session(g).run(fetches, feeds)
    monkeypatch.setenv("MILLRACE_CHECK_NUMERICS", "0")
    assert [each.tobytes() for each in checked] == [each.tobytes() for each in Session(g).run(fetches, feeds)]
    assert np.isnan(Session(g).run(fetches[0], {x: np.full((1, 33), np.nan, f32)})).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_weight_is_named(bad):
    g = Graph()
    x, weights = g.placeholder(), g.constant(f32([[1, 2], [bad, 4]]), name="kernel")
    y = g.op("MatMul", x, g.op("Identity", weights), name="dense")
    message = finding(Session(g), y, {x: f32([[1, 1]])})
    assert message.startswith("node 'kernel' (Const) brought in 1 ") and "at [1,0]" in message
    assert ("first used by node 'dense' (MatMul)" if np.isnan(bad) else "reaches the result 'dense:0'") in message


def mask_of(g, keep, kind):
    if kind == "log":
        return g.op("Log", keep, name="mask")
    if kind == "select":
        return g.op("SelectV2", g.op("Greater", keep, f32(0)), f32(0), f32(-np.inf), name="mask")
    return g.op("Mul", g.op("Mul", g.op("Sub", f32(1), keep), f32(-3e38)), f32(2), name="mask")


@pytest.mark.parametrize("kind", ["log", "select", "overflow"])
def test_a_mask_is_not_the_cause(kind):
    g = Graph()
    x, keep = g.placeholder(), g.placeholder()
    scores = g.op("AddV2", g.op("Exp", x, name="scores"), mask_of(g, keep, kind))
    y = g.op("Softmax", scores, name="attention")
    session, zeros, mask = Session(g), np.zeros((2, 3), f32), f32([[1, 1, 0], [1, 0, 0]])
    # The first run excuses the mask, the second compiles that in, and the third is steady.
    for _ in range(3):
        assert_array_equal(session.run(y, {x: zeros, keep: mask}), [[0.5, 0.5, 0], [1, 0, 0]])
    assert finding(session, y, {x: zeros + 100, keep: mask}).startswith("node 'scores' (Exp)")
    message = finding(session, y, {x: zeros, keep: f32([[1, 1, 0], [0, 0, 0]])})
    assert message.startswith("node 'attention' (Softmax) made 3 NaN, the first at [1,0]")


def test_a_log_of_zero_counts_once_it_does_harm():
    g = Graph()
    p = g.placeholder()
    log = g.op("Log", p, name="log")
    session, feeds = Session(g), {p: f32([0.25, 0, 0.75])}
    assert session.run(g.op("Exp", log), feeds)[1] == 0
    entropy = g.op("Mul", p, log, name="entropy")
    for _ in range(2):
        assert finding(session, log, feeds).startswith("node 'log' (Log) made 1 -Inf at [1]")
        message = finding(session, entropy, feeds)
        assert message.startswith("node 'log' (Log)") and "later, node 'entropy' (Mul) made 1 NaN" in message


def test_what_an_op_or_a_select_keeps_to_itself_is_no_finding():
    g = Graph()
    x = g.placeholder()
    filled = g.op("SelectV2", g.op("IsNan", x), f32(0), x)
    assert_array_equal(Session(g).run(g.op("DivNoNan", f32(6), filled), {x: f32([2, np.nan, 0])}), [3, 0, 0])


def growth(g, i, h):
    return [g.op("AddV2", i, np.int32(1)), g.op("Mul", h, f32(1e10), name="grow")]


@pytest.mark.parametrize("style", ["frames", "functions"])
def test_an_overflow_in_a_loop_has_its_iteration(style):
    def goes_on(g, i, h):
        return g.op("Less", i, np.int32(6))

    def function(name, build):
        inner = Graph()
        arguments = [inner.placeholder(np.int32), inner.placeholder()]
        results = build(inner, *arguments)
        return inner.to_function(name, arguments, results if isinstance(results, list) else [results])

    g = Graph()
    x = g.placeholder()
    if style == "frames":
        last = g.while_loop(goes_on, growth, [np.int32(0), x], name="rnn")[1]
    else:
        last = g.op("While", [np.int32(0), x], cond=function("test", goes_on), body=function("cell", growth))[1]
    message = finding(Session(g), g.op("Tanh", last), {x: f32([1e-30, 1, 1e-25])})
    assert re.match(r"node '.*/grow\w*' \(Mul\) made 1 \+Inf at \[1\].* iteration 3 of the loop", message)
    assert ("function cell" in message) == (style == "functions")


def test_an_alarm_updates_no_variable_twice():
    g = Graph()
    x = g.placeholder()
    handle, initialize = variable(g, [0, 0], "total")
    step = g.op("AssignAddVariableOp", handle, g.op("Softmax", g.op("Log", x)))
    read = g.op("ReadVariableOp", handle, dtype=f32)
    session = Session(g)
    session.run([], {}, [initialize])
    for _ in range(3):
        session.run([], {x: f32([1, 0])}, [step])
    assert finding(session, [], {x: f32([1, -1])}, [step]).startswith("node 'Log")
    assert_array_equal(session.run(read), [3, 0])


def test_an_overflow_inside_a_variable():
    g = Graph()
    x = g.placeholder()
    handle, initialize = variable(g, [1, 3e38], "total")
    step = g.op("AssignAddVariableOp", handle, x, name="update")
    session = Session(g)
    session.run([], {}, [initialize])
    message = finding(session, [], {x: f32([1, 3e38])}, [step])
    assert message.startswith("node 'update' (AssignAddVariableOp) made 1 +Inf at [1] of the variable 'total'")


def test_other_errors_stay_as_they_are():
    g = Graph()
    index = g.placeholder(np.int32)
    y = g.op("GatherV2", f32([1, 2]), index, np.int32(0), name="pick")
    assert finding(Session(g), y, {index: np.int32(5)}).startswith("node 'pick' (GatherV2)")


@pytest.mark.parametrize("is_async", [False, True])
def test_eager_ops(is_async):
    context = Context(is_async)
    masked = context.op("AddV2", f32([1, 2, 3]), f32([0, 0, -np.inf]))
    assert context.op("Softmax", masked).numpy()[2] == 0
    with raises(Code.INVALID_ARGUMENT, "(AddV2) made 1 +Inf at [1]"):
        context.op("AddV2", f32([1, 3e38]), f32([2, 3e38])).numpy()

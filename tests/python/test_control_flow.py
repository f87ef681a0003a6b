import itertools

import numpy as np
import pytest
from millrace_testing import RESOURCE, VARIANT, Code, Graph, Port, Session, checked, raises
from numpy import float32, int32
from numpy.testing import assert_allclose, assert_array_equal

_numbers = itertools.count()


def function(body, *dtypes):
    """`body` takes a graph and the arguments, and returns the results. What it adds to `g.effects` runs too."""
    g = Graph()
    g.effects = []
    arguments = [g.placeholder(dtype) for dtype in dtypes]
    results = [g.op("Identity", x) for x in body(g, *arguments)]
    return g.to_function(f"f{next(_numbers)}", arguments, results, g.effects)


def counted_loop(g, count, body, state):
    """A While op. `body` takes a graph, the counter and the state, and returns the next state."""
    dtypes = [int32, int32, *(x.dtype for x in state)]
    condition = function(lambda f, i, n, *_: [f.op("Less", i, n)], *dtypes)
    step = function(lambda f, i, n, *rest: [f.op("AddV2", i, int32(1)), n, *body(f, i, *rest)], *dtypes)
    return g.op("While", [int32(0), count, *state], cond=condition, body=step)[2:]


def cond(g, predicate, x, if_true, if_false):
    """A TF1 conditional on one tensor."""
    no, yes = g.op("Switch", x, predicate)
    return g.op("Merge", [if_false(no), if_true(yes)])[0]


def test_nested_conditionals_run_only_the_taken_branch():
    g = Graph()
    x, outer, inner = g.placeholder(int32), g.placeholder(bool), g.placeholder(bool)
    y = cond(
        g,
        outer,
        x,
        lambda v: cond(g, inner, v, lambda w: g.op("FloorDiv", int32(12), w), lambda w: g.op("Neg", w)),
        lambda v: g.op("Const", value=int32(7), dtype=int32, after=[g.op("Identity", v)]),
    )
    session = Session(g)
    for _ in range(2):
        assert session.run(y, {x: int32(4), outer: True, inner: True}) == 3
        assert session.run(y, {x: int32(0), outer: True, inner: False}) == 0
        assert session.run(y, {x: int32(0), outer: False, inner: True}) == 7
        with raises(Code.INVALID_ARGUMENT, "zero"):
            session.run(y, {x: int32(0), outer: True, inner: True})


def test_an_untaken_branch_has_no_effect_and_cannot_be_fetched():
    g = Graph()
    variable, flag = g.op("VariableV2", dtype=float32, shape=[]), g.placeholder(bool)
    taken = g.op("Identity", g.op("Switch", flag, flag)[1])
    bump = g.op("AssignAdd", variable, float32(1), after=[taken])
    text = g.op("AsString", bump)
    session = Session(g)
    session.run([], targets=[g.op("Assign", variable, float32(0))])
    for value in (True, False, True):
        session.run([], {flag: value}, [text])
    assert session.run(variable) == 2
    with raises(Code.INVALID_ARGUMENT, "not taken"):
        session.run(text, {flag: False})


def test_frames_nest_and_hold_conditionals():
    def collatz_step(f, n, steps):
        is_odd = f.op("Equal", f.op("FloorMod", n, int32(2)), int32(1))
        odd = lambda v: f.op("AddV2", f.op("Mul", v, int32(3)), int32(1))  # noqa: E731
        return cond(f, is_odd, n, odd, lambda v: f.op("FloorDiv", v, int32(2))), f.op("AddV2", steps, int32(1))

    def add_length(f, n, total):
        _, total = f.while_loop(lambda h, m, _: h.op("Greater", m, int32(1)), collatz_step, [n, total], "inner")
        return f.op("Sub", n, int32(1)), total

    g = Graph()
    top = g.placeholder(int32)
    _, total = g.while_loop(lambda f, n, _: f.op("Greater", n, int32(0)), add_length, [top, g.constant(int32(0))])
    session = Session(g)
    assert [session.run(total, {top: int32(n)}) for n in (0, 3, 7)] == [0, 8, 39]


def test_a_loop_may_change_its_shapes():
    g = Graph()
    count = g.placeholder(int32)
    [grown] = counted_loop(
        g,
        count,
        lambda f, i, x: [f.op("ConcatV2", [x, f.op("Reshape", i, int32([1]))], int32(0))],
        [g.constant(int32([]))],
    )
    session = Session(g)
    for n in (0, 5, 3):
        assert_array_equal(session.run(grown, {count: int32(n)}), np.arange(n))


@pytest.mark.parametrize("on_host", [False, True])
def test_a_recurrent_loop_over_lists(on_host):
    unknown = int32(-1)

    def step(f, i, inputs, outputs, state, weights):
        x = f.op("TensorListGetItem", inputs, i, unknown, element_dtype=float32)
        if on_host:
            x = f.op("StringToNumber", f.op("AsString", x, precision=9))
        product = f.op("MatMul", state, f.op("ReadVariableOp", weights, dtype=float32))
        state = f.op("Tanh", f.op("AddV2", x, product))
        return inputs, f.op("TensorListSetItem", outputs, i, state), state, weights

    g, random = Graph(), np.random.default_rng(0)
    xs, fed_weights = g.placeholder(), g.placeholder()
    weights = g.op("VarHandleOp", dtype=float32, shape=[4, 4], shared_name="w")
    length = g.op("Unpack", g.op("Shape", xs), num=3)[0]
    lists = g.op("TensorListFromTensor", xs, unknown), g.op("TensorListReserve", unknown, length, element_dtype=float32)
    _, outputs, _, _ = counted_loop(g, length, step, [*lists, g.constant(np.zeros((2, 4), float32)), weights])
    stacked = g.op("TensorListStack", outputs, int32([2, 4]), element_dtype=float32)
    assign, session = g.op("AssignVariableOp", weights, fed_weights), Session(g)
    for steps in (3, 0, 7, 3):
        w, x = (random.normal(size=shape).astype(float32) for shape in ((4, 4), (steps, 2, 4)))
        session.run([], {fed_weights: w}, [assign])
        want = [*itertools.accumulate(x, lambda h, item, w=w: np.tanh(item + h @ w), initial=np.zeros((2, 4)))][1:]
        assert_allclose(session.run(stacked, {xs: x}), np.reshape(want, x.shape), atol=1e-5)


def test_a_loop_updates_a_variable():
    def step(f, i, variable):
        f.effects.append(f.op("AssignAddVariableOp", variable, i))
        return [variable]

    g = Graph()
    variable, count = g.op("VarHandleOp", dtype=int32, shape=[], shared_name="v"), g.placeholder(int32)
    total = g.op("ReadVariableOp", *counted_loop(g, count, step, [variable]), dtype=int32)
    session = Session(g)
    session.run([], targets=[g.op("AssignVariableOp", variable, int32(0))])
    assert [session.run(total, {count: int32(n)}) for n in (4, 0, 5)] == [6, 6, 16]
    assert variable.dtype == RESOURCE


def test_a_body_that_never_runs_gives_no_error():
    g = Graph()
    count, x = g.placeholder(int32), g.placeholder()
    [y] = counted_loop(g, count, lambda f, _, v: [f.op("Reshape", v, int32([7]))], [x])
    session = Session(g)
    assert_array_equal(session.run(y, {count: int32(0), x: float32([1, 2])}), [1, 2])
    with raises(Code.INVALID_ARGUMENT, "Reshape"):
        session.run(y, {count: int32(1), x: float32([1, 2])})


@pytest.mark.parametrize("on_host", [False, True])
def test_a_timeout_stops_an_endless_loop(on_host):
    g = Graph()
    body = function(lambda f, x: [f.op("Unique", x)[0] if on_host else f.op("Neg", x)], float32)
    y = g.op("While", [float32([1])], cond=function(lambda f, _: [f.constant(True)], float32), body=body)
    with raises(Code.DEADLINE_EXCEEDED):
        Session(g).run(y, timeout_ms=20)


def test_if_and_case_choose_at_run_time():
    g = Graph()
    x, choice = g.placeholder(), g.placeholder(int32)
    branches = [function(lambda f, v, op=op: [f.op(op, v)], float32) for op in ("Neg", "Square")]
    branches.append(function(lambda f, v: [f.op("Sum", f.op("Unique", v)[0], int32([0]))], float32))
    case = g.op("Case", choice, [x], Tout=[float32], branches=branches)
    either = g.op("If", choice, [x], Tout=[float32], then_branch=branches[2], else_branch=branches[0])
    session = Session(g)
    for index, want in ((0, [[-3, -3]] * 2), (1, [[9, 9], 3]), (2, [3, 3]), (-1, [3, 3]), (0, [[-3, -3]] * 2)):
        got = session.run([case, either], {x: float32([3, 3]), choice: int32(index)})
        assert [value.tolist() for value in got] == want


def test_a_list_is_a_value():
    g = Graph()
    unknown = int32(-1)
    one = g.op("TensorListPushBack", g.op("EmptyTensorList", unknown, int32(-1), element_dtype=float32), float32([1]))
    two = g.op("TensorListPushBack", one, float32([2, 3]))
    other = g.op("TensorListSetItem", one, int32(0), float32([9]))
    concat = lambda items: g.op("TensorListConcat", items, element_dtype=float32)[0]  # noqa: E731
    rest, last = g.op("TensorListPopBack", two, unknown, element_dtype=float32)
    doubled = g.op("AddN", [two, two, g.op("ZerosLike", two)])
    got = Session(g).run([*map(concat, (one, two, other, rest, doubled)), last])
    assert [x.tolist() for x in got] == [[1], [1, 2, 3], [9], [1], [2, 4, 6], [2, 3]]
    assert one.dtype == VARIANT
    with raises(Code.INVALID_ARGUMENT, "do not agree"):
        Session(g).run(g.op("TensorListStack", two, unknown, element_dtype=float32))


def test_a_list_index_out_of_range_is_refused():
    g = Graph()
    index = g.placeholder(int32)
    item = g.op(
        "TensorListGetItem",
        g.op("TensorListFromTensor", float32([5, 6]), int32(-1)),
        index,
        int32(-1),
        element_dtype=float32,
    )
    session = Session(g)
    assert session.run(item, {index: int32(1)}) == 6
    with raises(Code.INVALID_ARGUMENT, "2"):
        session.run(item, {index: int32(2)})


def test_tensor_arrays_and_their_gradients():
    g = Graph()
    array, flow = g.op("TensorArrayV3", int32(0), dtype=float32, dynamic_size=True)
    flow = g.op("TensorArrayScatterV3", array, int32([1, 0]), float32([[3, 4], [1, 2]]), flow)
    gradient, gradient_flow = g.op("TensorArrayGradV3", array, flow, source="a")
    for _ in range(2):
        gradient_flow = g.op("TensorArrayWriteV3", gradient, int32(1), float32([1, 10]), gradient_flow)
    joined = g.op("TensorArrayConcatV3", array, flow, dtype=float32)[0]
    gathered = g.op("TensorArrayGatherV3", gradient, int32([0, 1]), gradient_flow, dtype=float32)
    session = Session(g)
    for _ in range(2):
        assert [x.tolist() for x in session.run([joined, gathered])] == [[1, 2, 3, 4], [[0, 0], [2, 20]]]
    with raises(Code.INVALID_ARGUMENT, "already been written"):
        session.run(g.op("TensorArrayWriteV3", array, int32(0), float32([0, 0]), flow))
    with raises(Code.INVALID_ARGUMENT, "cleared"):
        session.run(g.op("TensorArrayReadV3", array, int32(0), flow, dtype=float32, after=[joined]))


def test_a_stack_gives_back_the_last_push_first():
    g = Graph()
    stack = g.op("StackV2", int32(2), elem_type=float32)
    pushed = g.op("StackPushV2", stack, float32(2), after=[g.op("StackPushV2", stack, float32(1))])
    top = g.op("StackPopV2", stack, elem_type=float32, after=[pushed])
    below = g.op("StackPopV2", stack, elem_type=float32, after=[top])
    assert Session(g).run([top, below]) == [2, 1]
    with raises(Code.INVALID_ARGUMENT, "empty"):
        Session(g).run(g.op("StackPopV2", stack, elem_type=float32, after=[below]))
    with raises(Code.INVALID_ARGUMENT, "at most 2"):
        Session(g).run(g.op("StackPushV2", stack, float32(3), after=[pushed]))


def test_abort_ends_the_run_and_not_the_process():
    g = Graph()
    with raises(Code.ABORTED, "{stop}"):
        Session(g).run(targets=[g.op("Abort", error_msg="{stop}")])


def call(f, *arguments):
    g = Graph()
    g.add_function(f)
    feeds = {g.placeholder(x.dtype): x for x in arguments}
    return Session(g).run(g.op(f.name, *feeds), feeds)


def test_a_function_returns_although_an_effect_is_on_its_untaken_branch():
    def checked_positive(x):
        return x.graph.op("Identity", x, after=[x.graph.op("Assert", x.graph.op("Greater", x, int32(0)), [x])])

    f = function(lambda f, x, p: [cond(f, p, x, checked_positive, lambda v: f.op("Neg", v))], int32, bool)
    assert call(f, int32(-2), np.False_) == 2
    assert call(f, int32(3), np.True_) == 3
    with raises(Code.INVALID_ARGUMENT, "assertion failed"):
        call(f, int32(-2), np.True_)


def frame(g, start, condition, body, name="frame"):
    """A TF1 loop over one variable. Constants inside it have to wait for that variable."""
    entered = g.op("Enter", start, frame_name=name)
    merged = g.op("Merge", [entered, entered])[0]
    done, going = g.op("Switch", merged, g.op("LoopCond", condition(merged)))
    following = g.op("NextIteration", body(g.op("Identity", going)))
    checked("TF_UpdateEdge", g, following, Port(merged.oper, 1))
    return g.op("Exit", done)


def plus(x, amount):
    return x.graph.op("AddV2", x, x.graph.op("Const", value=int32(amount), dtype=int32, after=[x]))


def is_below(x, limit):
    return x.graph.op("Less", x, x.graph.op("Const", value=int32(limit), dtype=int32, after=[x]))


def test_the_effects_inside_a_functions_frames_run_once_for_each_iteration():
    def count(f, start, counter):
        outer = f.op("Enter", counter, frame_name="outer", is_constant=True)
        inner = f.op("Enter", outer, frame_name="inner", is_constant=True)

        def bump(handle, amount, x):
            return f.op("AssignAddVariableOp", handle, f.op("Const", value=int32(amount), dtype=int32, after=[x]))

        def condition(i):
            return f.op("Identity", is_below(i, 3), after=[bump(outer, 100, i)])

        def inner_body(j):
            bump(inner, 1, j)
            return plus(j, 1)

        def body(i):
            frame(f, i, lambda j: is_below(j, 3), inner_body, "inner")
            return plus(i, 1)

        return [frame(f, start, condition, body, "outer")]

    f, g = function(count, int32, RESOURCE), Graph()
    g.add_function(f)
    counter = g.op("VarHandleOp", dtype=int32, shape=[], shared_name="counter")
    last = g.op(f.name, int32(0), counter, after=[g.op("AssignVariableOp", counter, int32(0))])
    total = g.op("ReadVariableOp", counter, dtype=int32, after=[last])
    assert Session(g).run([last, total]) == [3, 4 * 100 + 3 + 2 + 1]


def test_a_frame_with_two_conditions_is_refused():
    g = Graph()
    ends = [frame(g, int32(0), lambda i, n=n: is_below(i, n), lambda i: plus(i, 1)) for n in (3, 5)]
    with raises(Code.INVALID_ARGUMENT, "more than one LoopCond"):
        Session(g).run(ends)


@pytest.mark.parametrize("is_branch", [False, True])
def test_a_call_must_have_the_dtypes_of_its_function(is_branch):
    def run(argument, result):
        g, f = Graph(), function(lambda f, x: [x], float32)
        if is_branch:
            return Session(g).run(g.op("If", True, [argument], then_branch=f, else_branch=f, Tout=[result]))
        return Session(g).run(g.op("PartitionedCall", [argument], f=f, Tout=[result]))

    assert run(float32(2), float32) == 2
    with raises(Code.INVALID_ARGUMENT, "argument 0"):
        run(int32(2), float32)
    with raises(Code.INTERNAL, "result 0"):
        run(float32(2), np.float64)


def test_lists_nested_deeper_than_the_stack_are_freed():
    def wrap(f, _, inner):
        return [f.op("TensorListPushBack", empty(f), inner)]

    def empty(f):
        return f.op("EmptyTensorList", int32(-1), int32(-1), element_dtype=VARIANT)

    g = Graph()
    (nested,) = counted_loop(g, int32(200_000), wrap, [empty(g)])
    assert Session(g).run(g.op("TensorListLength", nested)) == 1


def test_the_updates_of_a_loop_stand_when_a_later_iteration_fails():
    def step(f, i, variable, divisor):
        update = f.op("AssignAddVariableOp", variable, np.ones(100, int32))
        f.effects += [update, f.op("FloorDiv", i, f.op("Sub", divisor, i), after=[update])]
        return [variable, divisor]

    g = Graph()
    variable, zero_at = g.op("VarHandleOp", dtype=int32, shape=[100], shared_name="v"), g.placeholder(int32)
    done, _ = counted_loop(g, g.constant(int32(10)), step, [variable, zero_at])
    session, value = Session(g), g.op("ReadVariableOp", variable, dtype=int32)
    session.run([], targets=[g.op("AssignVariableOp", variable, np.zeros(100, int32))])
    session.run([], {zero_at: int32(-1)}, [done])
    for want in (14, 18):
        with raises(Code.INVALID_ARGUMENT, "zero"):
            session.run([], {zero_at: int32(3)}, [done])
        assert_array_equal(session.run(value), np.full(100, want))


@pytest.mark.parametrize("divisor", [int32(0), int32([1, 2, 3])])
def test_the_update_in_a_branch_stands_when_the_branch_then_fails(divisor):
    def update_and_divide(f, variable, y):
        update = f.op("AssignAddVariableOp", variable, int32(1))
        return [f.op("FloorDiv", int32([6, 6]), y, after=[update])]

    g = Graph()
    variable, y = g.op("VarHandleOp", dtype=int32, shape=[], shared_name="v"), g.placeholder(int32)
    branch = function(update_and_divide, RESOURCE, int32)
    quotient = g.op("If", True, [variable, y], Tout=[int32], then_branch=branch, else_branch=branch)
    session = Session(g)
    session.run([], targets=[g.op("AssignVariableOp", variable, int32(0))])
    with raises(Code.INVALID_ARGUMENT):
        session.run(quotient, {y: divisor})
    assert_array_equal(session.run(quotient, {y: int32(3)}), [2, 2])
    assert session.run(g.op("ReadVariableOp", variable, dtype=int32)) == 2


def test_the_body_sees_the_value_that_a_stateful_condition_saw():
    def enter(x, is_constant):
        return g.op("Enter", x, frame_name="frame", is_constant=is_constant)

    g = Graph()
    counter = g.op("VarHandleOp", dtype=int32, shape=[], shared_name="counter")
    start = enter(int32(0), False)
    total = g.op("Merge", [start, start])[0]
    ticket = g.op("ResourceCountUpTo", enter(counter, True), limit=100, T=int32, after=[total])
    finished, going = g.op("Switch", total, g.op("LoopCond", g.op("Less", ticket, enter(int32(4), True))))
    checked("TF_UpdateEdge", g, g.op("NextIteration", g.op("AddV2", going, ticket)), Port(total.oper, 1))
    session = Session(g)
    session.run([], targets=[g.op("AssignVariableOp", counter, int32(0))])
    assert session.run(g.op("Exit", finished)) == 0 + 1 + 2 + 3
    assert session.run(g.op("ReadVariableOp", counter, dtype=int32)) == 5

"""TF_AddGradients: its rules for names and failures, conventions, variables, calls, branches and loops."""

import numpy as np
import pytest
from millrace_testing import RESOURCE, VARIANT, Code, Graph, Port, Session, array_of, checked, raises
from numpy.testing import assert_allclose, assert_array_equal


def slopes(g, ys, feeds, **more):
    return Session(g).run(g.gradients(ys, list(feeds), **more), feeds)


def function(name, dtypes, body):
    g = Graph()
    arguments = [g.placeholder(dtype) for dtype in dtypes]
    return g.to_function(name, arguments, body(g, *arguments))


def call(g, f, inputs, results=("f4",)):
    return g.op("StatefulPartitionedCall", inputs, f=f, Tout=list(results))


def variable(g, value, name="v"):
    """The handle, and the operation that initialises it."""
    value = np.float32(value)
    handle = g.op("VarHandleOp", dtype="f4", shape=value.shape, shared_name=name)
    return handle, g.op("AssignVariableOp", handle, value)


def read(g, handle):
    return g.op("ReadVariableOp", handle, dtype="f4")


def test_several_ys_add_up_and_seeds_weigh_them():
    g = Graph()
    x = g.placeholder()
    square = g.op("Square", x)
    ys = [square, g.op("Square", square), square]
    assert slopes(g, ys, {x: 3.0}) == [6 + 108 + 6]
    assert slopes(g, ys, {x: 3.0}, seeds=[1.0, 0.5, 10.0]) == [6 + 54 + 60]


def test_xs_may_repeat_lie_on_each_others_path_or_be_a_y():
    g = Graph()
    x = g.placeholder()
    square = g.op("Square", x)
    y = g.op("Mul", square, x)
    assert Session(g).run(g.gradients([y], [square, x, y, x]), {x: 3.0}) == [3, 27, 1, 27]


def test_plain_entry_point():
    g, found = Graph(), (Port * 1)()
    x = g.constant(2.0)
    checked("TF_AddGradients", g, array_of(Port, [g.op("Square", x)]), 1, array_of(Port, [x]), 1, None, found)
    assert Session(g).run(found[0]) == 4


def test_prefixes():
    g = Graph()
    x = g.placeholder(name="x")
    y = g.op("Identity", x)
    for given, used in ((None, "gradients"), (None, "gradients_1"), ("a/b", "a/b"), ("a/bc", "a/bc"), ("grad", "grad")):
        before = len(g.names())
        [dx] = g.gradients([y], [x], [x], prefix=given)
        assert all(name.startswith(used + "/") for name in [dx.operation.name, *g.names()[before:]])
    for taken in ("a", "a/b", "gradients", "x"):
        with raises(Code.INVALID_ARGUMENT, "conflicts"):
            g.gradients([y], [x], prefix=taken)
    with raises(Code.INVALID_ARGUMENT, "not a valid name"):
        g.gradients([y], [x], prefix="a:0")


@pytest.mark.parametrize("op", ["StopGradient", "Floor", "ZerosLike", "Shape", "IsNan"])
def test_a_cut_path_gives_no_gradient(op):
    g = Graph()
    x = g.placeholder()
    assert g.gradients([g.op(op, x)], [x]) == [None]


def test_no_gradient_passes_through_integers():
    g = Graph()
    x = g.placeholder()
    position = g.op("Cast", g.op("ArgMax", x, 0), DstT="f4")
    assert g.gradients([position], [x]) == [None]
    assert_array_equal(slopes(g, [g.op("Mul", x, position)], {x: [1.0, 2, 9]}), [[2, 2, 2]])


def test_integer_arithmetic_has_integer_gradients():
    g = Graph()
    x = g.placeholder("i4")
    assert_array_equal(slopes(g, [g.op("Sum", g.op("Mul", x, x), 0)], {x: [3, -4]}), [[6, -8]])


def test_a_failure_leaves_the_graph_as_it_was():
    g = Graph()
    x, other = g.placeholder(shape=[2]), g.placeholder(name="other")
    noisy = function("noisy", ["f4"], lambda f, a: [f.op("Mul", a, f.op("RandomUniform", [2], dtype="f4"))])
    failures = [
        (Code.NOT_FOUND, "No gradient defined for op: ArgMax", g.op("ArgMax", x, 0), x, None),
        (Code.NOT_FOUND, "No gradient defined for op: Unique", call(g, noisy, [g.op("Unique", x)[0]]), x, None),
        (Code.INVALID_ARGUMENT, "not here", g.op("PreventGradient", x, message="not here"), x, None),
        (Code.INVALID_ARGUMENT, "'other' is unreachable", g.op("Neg", x), other, None),
        (Code.INVALID_ARGUMENT, "must be float32", x, x, [g.constant([1, 2])]),
        (Code.INVALID_ARGUMENT, "shape", x, x, [g.constant([[1.0, 2]])]),
        (Code.INVALID_ARGUMENT, "another graph", x, Graph().placeholder(), None),
        (Code.OUT_OF_RANGE, "", Port(x.oper, 1), x, None),
    ]
    before = g.graph_def()
    for code, text, y, wrt, seeds in failures:
        with raises(code, text):
            g.gradients([y], [wrt], seeds)
        assert g.graph_def() == before


def test_an_op_without_a_gradient_is_harmless_off_the_path():
    g = Graph()
    x = g.placeholder()
    assert_array_equal(slopes(g, [g.op("Mul", x, g.op("Unique", [2.0, 2])[0])], {x: [1.0]}), [[2]])


@pytest.mark.parametrize(
    "op, inputs, others, expected",
    [
        ("Relu", [[0.0, 1]], [], [[0, 1]]),
        ("Relu6", [[0.0, 3, 6]], [], [[0, 1, 0]]),
        ("Abs", [[0.0, -1]], [], [[0, -1]]),
        ("Maximum", [[1.0], [1.0]], [], [[1], [0]]),
        ("Minimum", [[1.0], [1.0]], [], [[1], [0]]),
        ("Max", [[2.0, 1, 2]], [0], [[0.5, 0, 0.5]]),
        ("SegmentMax", [[2.0, 1, 2]], [[0, 0, 0]], [[0.5, 0, 0.5]]),
        ("ClipByValue", [[-1.0, 0, 1, 2]], [0.0, 1.0], [[0, 1, 1, 0]]),
        ("Pow", [[0.0, 0], [0.0, 2]], [], [[0, 0], [0, 0]]),
        ("DivNoNan", [[1.0], [0.0]], [], [[0], [0]]),
        ("Mean", [np.zeros((0, 2), "f4")], [0], [np.zeros((0, 2))]),
        ("RGBToHSV", [[0.0, 0, 0]], [], [[0.25, 0.25, 0.5]]),
    ],
)
def test_conventions_where_there_is_no_derivative(op, inputs, others, expected):
    g = Graph()
    feeds = {g.placeholder(): value for value in inputs}
    assert_array_equal(slopes(g, [g.op(op, *feeds, *others)], feeds), expected)


def test_half_precision_mean_of_more_elements_than_it_can_count():
    g = Graph()
    x = g.placeholder("f2")
    [dx] = slopes(g, [g.op("Mean", x, 0)], {x: np.zeros(1 << 17, "f2")}, seeds=[np.float16(1024)])
    assert dx.dtype == "f2" and (dx == 1 / 128).all()


def test_half_precision_where_the_derivatives_own_op_has_none():
    g = Graph()
    x = g.placeholder("f2")
    assert_allclose(slopes(g, [g.op("Digamma", x)], {x: np.float16(1)}), [np.pi**2 / 6], 1e-3)


def test_a_usual_network_holds_only_standard_ops_and_keeps_its_shapes():
    g = Graph()
    x, kernel, bias = g.placeholder(shape=[None, 4, 4, 1]), g.placeholder(shape=[3, 3, 1, 2]), g.placeholder(shape=[2])
    y = g.op("Relu", g.op("BiasAdd", g.op("Conv2D", x, kernel, strides=[1] * 4, padding="SAME"), bias))
    y = g.op("MaxPool", y, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="VALID")
    y = g.op("MatMul", g.op("Reshape", y, [-1, 8]), np.ones((8, 3), "f4"))
    loss = g.op("Mean", g.op("SparseSoftmaxCrossEntropyWithLogits", y, g.placeholder("i4", [None]))[0], 0)
    assert [dx.shape for dx in g.gradients([loss], [x, kernel, bias])] == [x.shape, kernel.shape, bias.shape]
    assert b"SymbolicGradient" not in g.graph_def()


def test_gradients_survive_export_and_import():
    g = Graph()
    x = g.placeholder(name="x")
    [dx] = g.gradients([call(g, function("tan", ["f4"], lambda f, a: [f.op("Tan", a)]), [x])], [x])
    copy = Graph().load(g.graph_def())
    assert_allclose(Session(copy).run(copy[dx.operation.name], {copy["x"]: 0.5}), 1 / np.cos(0.5) ** 2, 1e-6)


def test_symbolic_gradient_checks_its_attrs():
    g = Graph()
    for code, f in ((Code.UNIMPLEMENTED, "Where"), (Code.INVALID_ARGUMENT, "BatchFFT")):
        with raises(code):
            Session(g).run(g.op("SymbolicGradient", [1.0, 1.0], f=f, Tout=["f4"]))


def test_reads_and_gathers_of_a_variable():
    g = Graph()
    v, init = variable(g, [[1, 2], [3, 4]])
    cases = [
        (g.op("Square", read(g, g.op("Identity", v))), [[2, 4], [6, 8]]),
        (g.op("ResourceGather", v, [1, 1], dtype="f4"), [[0, 0], [2, 2]]),
        (g.op("ResourceGather", v, [[1, 1], [0, 1]], dtype="f4", batch_dims=1), [[0, 2], [1, 1]]),
        (g.op("ResourceGatherNd", v, [[0, 1]], dtype="f4"), [[0, 1], [0, 0]]),
    ]
    session = Session(g)
    session.run(targets=[init])
    for y, expected in cases:
        assert_array_equal(session.run(g.gradients([y], [v])[0]), expected)


@pytest.mark.parametrize("order", [1, -1])
def test_updates_of_refs_do_not_overtake_the_gradients_that_read_them(order):
    g = Graph()
    refs = [g.op("VariableV2", dtype="f4", shape=[]) for _ in range(2)]
    dxs = g.gradients([g.op("Mul", *refs)], refs)
    session = Session(g)
    session.run(targets=[g.op("Assign", ref, value) for ref, value in zip(refs, (3.0, 5.0), strict=True)])
    updates = [g.op("ApplyGradientDescent", ref, 1.0, dx) for ref, dx in zip(refs, dxs, strict=True)]
    session.run(targets=updates[::order])
    assert session.run(refs) == [3 - 5, 5 - 3]


@pytest.mark.parametrize("op", ["RefIdentity", "DebugGradientRefIdentity"])
def test_a_ref_passed_on(op):
    g = Graph()
    ref = g.op("VariableV2", dtype="f4", shape=[])
    session = Session(g)
    session.run(g.op("Assign", ref, 3.0))
    assert session.run(g.gradients([g.op("Square", g.op(op, ref))], [ref])) == [6]


def test_nested_calls_to_second_order():
    cube = function("cube", ["f4"], lambda f, a: [f.op("Mul", a, f.op("Square", a))])
    outer = function("outer", ["f4", "i4", "f4"], lambda f, a, n, b: [call(f, cube, [a]), n, f.op("Mul", a, b)])
    g = Graph()
    g.add_function(outer)
    a, b = g.placeholder(), g.placeholder()
    cubed, _, product = g.op("outer", a, 7, b)
    first = g.gradients([cubed, product], [a, b])
    assert Session(g).run(first + g.gradients(first[:1], [a, b]), {a: 2.0, b: 5.0}) == [12 + 5, 2, 12, 1]


def test_a_function_may_come_with_its_gradient():
    g = Graph()
    flat = function("flat", ["f4"], lambda f, a: [f.op("Floor", a)])
    checked("TF_GraphCopyFunction", g, flat, function("given", ["f4", "f4"], lambda f, a, dy: [f.op("Mul", a, dy)]))
    x = g.placeholder()
    assert slopes(g, [call(g, flat, [x])], {x: 1.5}, seeds=[4.0]) == [6]


def dropout(f, x):
    return [f.op("Mul", x, f.op("RandomUniform", f.op("Shape", x), dtype="f4"))]


@pytest.mark.parametrize("wrapper", ["call", "nested", "branch"])
def test_the_gradient_sees_the_random_numbers_of_the_forward_pass(wrapper):
    g, noisy = Graph(), function("noisy", ["f4"], dropout)
    x = g.placeholder()
    if wrapper == "branch":
        y = g.op("If", False, [x], then_branch=function("other", ["f4"], dropout), else_branch=noisy, Tout=["f4"])
    else:
        y = call(g, noisy if wrapper == "call" else function("outer", ["f4"], lambda f, a: [call(f, noisy, [a])]), [x])
    session, feeds = Session(g), {x: np.ones(5, "f4")}
    session.run(y, feeds)
    value, slope = session.run([y, *g.gradients([y], [x])], feeds)
    assert len(set(value)) == 5
    assert_array_equal(slope, value)


def test_a_function_changes_its_variable_once_and_the_gradient_sees_the_old_value():
    f = Graph()
    handle, a = f.placeholder(RESOURCE), f.placeholder()
    old = read(f, handle)
    step = f.op("AssignAddVariableOp", handle, 1.0, after=[old])
    g = Graph()
    (v, init), x = variable(g, 3), g.placeholder()
    y = call(g, f.to_function("scale", [handle, a], [f.op("Mul", old, a)], [step]), [v, x])
    session = Session(g)
    session.run(targets=[init])
    assert session.run([y, *g.gradients([y], [x, v])], {x: 2.0}) == [6, 3, 2]
    assert session.run(read(g, v)) == 4


def test_branches():
    scaled = function("scaled", ["f4", RESOURCE], lambda f, a, v: [f.op("Mul", a, read(f, v))])
    root = function("root", ["f4", RESOURCE], lambda f, a, v: [f.op("Sqrt", a)])
    g = Graph()
    (v, init), x, index = variable(g, 3), g.placeholder(), g.placeholder("i4")
    session = Session(g)
    session.run(targets=[init])
    for y in (
        g.op("If", index, [x, v], then_branch=root, else_branch=scaled, Tout=["f4"]),
        g.op("Case", index, [x, v], branches=[scaled, root], Tout=["f4"]),
    ):
        dxs = g.gradients([y], [x, v])
        assert session.run(dxs, {x: -4.0, index: 0}) == [3, -4]
        assert session.run(dxs, {x: 4.0, index: 1}) == [0.25, 0]


def test_switch_and_merge():
    g = Graph()
    x, w, chosen = g.placeholder(), g.placeholder(), g.placeholder(bool)
    otherwise, then = g.op("Switch", x, chosen)
    y = g.op("Merge", [g.op("Sqrt", otherwise), g.op("Mul", then, g.op("Switch", w, chosen)[1])])[0]
    session, dxs = Session(g), g.gradients([y], [x, w])
    assert session.run(dxs, {x: -4.0, w: 3.0, chosen: True}) == [3, -4]
    assert session.run(dxs, {x: 4.0, w: 3.0, chosen: False}) == [0.25, 0]


def power_loop(g, base, count, name="while"):
    def step(b, i, n, product, factor):
        return [b.op("AddV2", i, 1), n, b.op("Mul", product, factor), factor]

    return g.while_loop(lambda c, i, n, *_: c.op("Less", i, n), step, [0, count, 1.0, base], name)[2]


def test_a_frame_loop_to_second_order():
    g = Graph()
    x, n = g.placeholder(), g.placeholder("i4")
    [first] = g.gradients([power_loop(g, x, n)], [x])
    session, fetches = Session(g), [first, *g.gradients([first], [x])]
    assert [session.run(fetches, {x: 2.0, n: count}) for count in (0, 1, 5)] == [[0, 0], [1, 0], [80, 160]]


def test_nested_and_successive_loops():
    g = Graph()
    x = g.placeholder()
    _, y = g.while_loop(
        lambda c, i, _: c.op("Less", i, 2), lambda b, i, a: [b.op("AddV2", i, 1), power_loop(b, a, 2, "inner")], [0, x]
    )
    assert slopes(g, [power_loop(g, y, 2, "after")], {x: 2.0}) == [8 * 2**7]


def test_a_loop_of_integers_whose_variables_change_places():
    g = Graph()
    a, b = g.placeholder("i4"), g.placeholder("i4")
    y, _ = g.while_loop(lambda c, i, j: c.op("Less", i, 10), lambda s, i, j: [j, s.op("AddV2", i, j)], [a, b])
    assert slopes(g, [y], {a: 1, b: 2}) == [3, 5]


def test_a_recurrent_loop_over_lists_and_a_variable():
    def step(f, time, state, inputs, states, v):
        item = f.op("TensorListGetItem", inputs, time, -1, element_dtype="f4")
        state = f.op("AddV2", f.op("Mul", state, read(f, v)), item)
        return [f.op("AddV2", time, 1), state, inputs, f.op("TensorListSetItem", states, time, state), v]

    dtypes = ["i4", "f4", VARIANT, VARIANT, RESOURCE]
    g = Graph()
    (v, init), x = variable(g, 2), g.placeholder()
    lists = g.op("TensorListFromTensor", x, -1), g.op("TensorListReserve", -1, 3, element_dtype="f4")
    goes_on = function("goes_on", dtypes, lambda f, time, *_: [f.op("Less", time, 3)])
    states = g.op("While", [0, 0.0, *lists, v], cond=goes_on, body=function("step", dtypes, step))[3]
    session = Session(g)
    session.run(targets=[init])
    y = g.op("TensorListStack", states, -1, element_dtype="f4")
    dx, dv = session.run(g.gradients([y], [x, v]), {x: [1.0, 10, 100]})
    assert (list(dx), dv) == ([7, 3, 1], 1 + 4 + 10)


def test_a_loop_that_cannot_be_repeated_is_refused():
    g = Graph()
    x = g.placeholder()
    [y] = g.while_loop(lambda c, a: c.op("Greater", a, 1.0), dropout, [x])
    with raises(Code.UNIMPLEMENTED, "random"):
        g.gradients([y], [x])

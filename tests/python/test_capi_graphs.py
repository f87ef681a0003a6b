"""Building, reading and changing graphs."""

import ctypes as c

import numpy as np
import pytest
from millrace_testing import (
    Code,
    Graph,
    Operation,
    Output,
    Port,
    Session,
    array_of,
    checked,
    encode_attr,
    lend_buffer,
    new_tensor,
    raises,
    read_buffer,
    take_buffer,
    take_tensor,
    tf,
)
from wire_format import Message

FLOAT, INT32, INT64 = 1, 3, 9
ATTR_STRING, ATTR_INT, ATTR_FLOAT, ATTR_BOOL, ATTR_TYPE, ATTR_SHAPE, ATTR_TENSOR, ATTR_PLACEHOLDER, ATTR_FUNC = range(9)


def with_attr(setter, *value):
    """A NoOp whose attr `_a` was given by that setter."""
    g = Graph()
    description = tf.TF_NewOperation(g, "NoOp", "node")
    if "Tensor" in setter:
        checked(f"TF_SetAttr{setter}", description, "_a", *value)
    else:
        getattr(tf, f"TF_SetAttr{setter}")(description, "_a", *value)
    return Operation(g, checked("TF_FinishOperation", description))


def metadata(operation, name="_a"):
    found = checked("TF_OperationGetAttrMetadata", operation, name)
    return found.is_list, found.list_size, found.type, found.total_size


def node_def(node):
    return Message(read_buffer("TF_OperationToNodeDef", node.oper))


def consumers(output):
    found = (Port * tf.TF_OperationOutputNumConsumers(output))()
    assert tf.TF_OperationOutputConsumers(output, found, len(found)) == len(found)
    return sorted((tf.TF_OperationName(port.oper), port.index) for port in found)


@pytest.mark.parametrize(
    "kind, c_type, attr_type, values",
    [
        ("Int", c.c_int64, ATTR_INT, [-(2**40), 7]),
        ("Float", c.c_float, ATTR_FLOAT, [0.5, -2.0]),
        ("Bool", c.c_ubyte, ATTR_BOOL, [1, 0]),
        ("Type", c.c_int, ATTR_TYPE, [INT64, FLOAT]),
    ],
)
def test_plain_attrs_read_back(kind, c_type, attr_type, values):
    one, many = with_attr(kind, values[0]), with_attr(kind + "List", array_of(c_type, values), 2)
    assert (metadata(one), metadata(many)) == ((0, -1, attr_type, -1), (1, 2, attr_type, -1))
    got = (c_type * 3)()
    checked(f"TF_OperationGetAttr{kind}", one, "_a", got)
    assert list(got) == [values[0], 0, 0]
    checked(f"TF_OperationGetAttr{kind}List", many, "_a", got, 3)
    assert list(got) == [*values, 0]
    with raises(Code.INVALID_ARGUMENT):
        checked(f"TF_OperationGetAttr{kind}", many, "_a", got)


def test_string_attrs_read_back_within_the_room_given():
    one, room = with_attr("String", b"ab\0cd", 5), c.create_string_buffer(b"......")
    checked("TF_OperationGetAttrString", one, "_a", room, 4)
    assert metadata(one) == (0, -1, ATTR_STRING, 5) and room.raw == b"ab\0c..\0"

    many = with_attr("StringList", array_of(c.c_char_p, [b"abc", b"", b"de"]), array_of(c.c_size_t, [3, 0, 2]), 3)
    starts, lengths = (c.c_void_p * 3)(), (c.c_size_t * 3)()
    checked("TF_OperationGetAttrStringList", many, "_a", starts, lengths, 3, room, 5)
    assert metadata(many) == (1, 3, ATTR_STRING, 5) and [*map(c.string_at, starts, lengths)] == [b"abc", b"", b"de"]
    with raises(Code.INVALID_ARGUMENT):
        checked("TF_OperationGetAttrStringList", many, "_a", starts, lengths, 3, room, 4)


def test_shape_attrs_read_back():
    sizes, room = array_of(c.c_int64, [2, -1]), (c.c_int64 * 3)()
    one = with_attr("Shape", sizes, 2)
    checked("TF_OperationGetAttrShape", one, "_a", room, 2)
    assert metadata(one) == (0, -1, ATTR_SHAPE, 2) and list(room) == [2, -1, 0]
    assert metadata(with_attr("Shape", None, -1))[3] == -1
    proto = read_buffer("TF_OperationGetAttrTensorShapeProto", one, "_a")
    assert metadata(with_attr("TensorShapeProto", proto, len(proto))) == metadata(one)

    many = with_attr("ShapeList", array_of(c.c_void_p, [c.addressof(sizes)] * 3), array_of(c.c_int, [1, -1, 2]), 3)
    starts, ranks, buffers = (c.POINTER(c.c_int64) * 3)(), (c.c_int * 3)(), (c.c_void_p * 3)()
    checked("TF_OperationGetAttrShapeList", many, "_a", starts, ranks, 3, room, 3)
    assert metadata(many) == (1, 3, ATTR_SHAPE, 3) and list(ranks) == [1, -1, 2] and starts[2][:2] == [2, -1]
    with raises(Code.INVALID_ARGUMENT):
        checked("TF_OperationGetAttrShapeList", many, "_a", starts, ranks, 3, room, 2)
    checked("TF_OperationGetAttrTensorShapeProtoList", many, "_a", buffers, 3)
    protos = [*map(take_buffer, buffers)]
    again = with_attr("TensorShapeProtoList", array_of(c.c_char_p, protos), array_of(c.c_size_t, map(len, protos)), 3)
    assert protos[2] == proto and metadata(again) == metadata(many)


def test_tensor_attrs_are_copies():
    tensors, got = array_of(c.c_void_p, [new_tensor([1, 2]), new_tensor([b"text"])]), (c.c_void_p * 2)()
    one, many = with_attr("Tensor", tensors[0]), with_attr("TensorList", tensors, 2)
    c.memset(tf.TF_TensorData(tensors[0]), 0, 8)
    for tensor in tensors:
        tf.TF_DeleteTensor(tensor)
    checked("TF_OperationGetAttrTensor", one, "_a", got)
    assert take_tensor(got[0]).tolist() == [1, 2]
    checked("TF_OperationGetAttrTensorList", many, "_a", got, 2)
    assert [take_tensor(tensor).tolist() for tensor in got] == [[1, 2], [b"text"]]


def test_function_and_placeholder_attrs():
    function = with_attr("FuncName", "fn?", 2)
    assert read_buffer("TF_OperationGetAttrValueProto", function, "_a") == encode_attr("func", "fn")
    assert (metadata(function)[2], metadata(with_attr("Placeholder", "T"))[2]) == (ATTR_FUNC, ATTR_PLACEHOLDER)


def test_defaults_are_attrs_too():
    g = Graph()
    squeeze, names = g.op("Squeeze", [[1.0]], name="feed").operation, []
    for i in range(tf.TF_OperationGetNumAttrs(squeeze)):
        name = c.create_string_buffer(tf.TF_OperationGetAttrNameLength(squeeze, i))
        checked("TF_OperationGetAttrName", squeeze, i, name)
        names.append(name.raw)
    assert sorted(names) == [b"T", b"squeeze_dims"] and metadata(squeeze, "squeeze_dims") == (1, 0, ATTR_INT, -1)
    with pytest.raises(Exception, match=r"^INVALID_ARGUMENT: Operation 'feed' has no attr named 'missing'\.$"):
        read_buffer("TF_OperationGetAttrValueProto", squeeze, "missing")


def test_edges_can_be_walked_both_ways():
    g = Graph()
    x, first = g.placeholder(name="x"), g.op("NoOp", name="first")
    assert consumers(x) == []
    total = g.op("AddN", [x, x], name="total", after=[first, first], device="/cpu:0").operation
    g.op("Neg", x, name="neg")
    assert g.names() == ["x", "first", "total", "neg"] and consumers(x) == [(b"neg", 0), (b"total", 0), (b"total", 1)]
    assert (tf.TF_OperationOpType(total), tf.TF_OperationDevice(total)) == (b"AddN", b"/cpu:0")
    assert checked("TF_OperationInputListLength", total, "inputs") == tf.TF_OperationNumInputs(total) == 2
    assert checked("TF_OperationOutputListLength", total, "sum") == 1
    inputs, controls = (Port * 2)(), (c.c_void_p * 1)()
    tf.TF_OperationAllInputs(total, inputs, 2)
    assert x == inputs[1] and x == tf.TF_OperationInput(Port(total.oper, 0))
    assert tf.TF_OperationGetControlInputs(total, controls, 1) == 1 and controls[0] == first.oper
    assert tf.TF_OperationGetControlOutputs(first, controls, 1) == 1 and controls[0] == total.oper
    with raises(Code.INVALID_ARGUMENT):
        checked("TF_OperationOutputListLength", total, "missing")


def test_refs_show_in_types():
    g = Graph()
    variable = g.op("VariableV2", dtype="float32", shape=[])
    assign = g.op("Assign", variable, 1.0)
    assert [variable.dtype, g.op("Identity", variable).dtype] == [101, FLOAT]
    assert [tf.TF_OperationInputType(Port(assign.oper, i)) for i in range(2)] == [101, FLOAT]


def test_colocation_is_an_attr():
    g = Graph()
    description = tf.TF_NewOperation(g, "NoOp", "node")
    for name in "bab":
        tf.TF_ColocateWith(description, g[name].oper if name in g.names() else g.op("NoOp", name=name))
    value = read_buffer("TF_OperationGetAttrValueProto", checked("TF_FinishOperation", description), "_class")
    assert value == encode_attr("list(string)", ["loc:@a", "loc:@b"])


BAD_NODES = {
    "taken name": lambda g, x: g.op("Neg", x, name="x"),
    "too few inputs": lambda g, x: g.op("AddV2", x),
    "too many inputs": lambda g, x: g.op("Neg", x, x),
    "mixed dtypes": lambda g, x: g.op("AddV2", x, g["i"]),
    "dtype against its attr": lambda g, x: g.op("Neg", x, T="int32"),
    "dtype not allowed": lambda g, x: g.op("Sqrt", g["i"]),
    "missing attr": lambda g, x: g.op("Cast", x),
    "string not allowed": lambda g, x: g.op("BiasAdd", x, x, data_format="WHCN"),
    "list too short": lambda g, x: g.op("ConcatV2", [x], g["i"]),
    "length against its attr": lambda g, x: g.op("AddN", [x, x], N=3),
    "not a ref": lambda g, x: g.op("Assign", x, x),
    "no such output": lambda g, x: g.op("Neg", Output(g, x.oper, 1)),
    "shapes": lambda g, x: g.op("MatMul", x, x),
}


@pytest.mark.parametrize("add", BAD_NODES.values(), ids=BAD_NODES)
def test_a_bad_node_is_refused_and_leaves_no_trace(add):
    g = Graph()
    x, _ = g.placeholder(shape=[2, 3], name="x"), g.placeholder("int32", name="i")
    assert consumers(x) == []
    with raises(Code.INVALID_ARGUMENT):
        add(g, x)
    assert g.names() == ["x", "i"] and consumers(x) == [] and g.op("Neg", x).shape == [2, 3]


def test_unknown_ops_and_foreign_inputs_are_refused():
    g = Graph()
    with raises(Code.NOT_FOUND, "NoSuchOp"):
        checked("TF_FinishOperation", tf.TF_NewOperation(g, "NoSuchOp", "node"))
    with raises(Code.INVALID_ARGUMENT):
        g.op("Neg", Graph().placeholder())


def test_a_set_shape_merges_with_what_is_known():
    g = Graph()
    x = g.placeholder()
    assert x.shape is None
    for sizes, known in ([2, -1], [2, -1]), ([-1, 3], [2, 3]), ([-1, -1], [2, 3]):
        checked("TF_GraphSetTensorShape", g, x, array_of(c.c_int64, sizes), 2)
        assert x.shape == known
    for sizes in [2, 4], [2, 3, 1]:
        with raises(Code.INVALID_ARGUMENT):
            checked("TF_GraphSetTensorShape", g, x, array_of(c.c_int64, sizes), len(sizes))
    with raises(Code.INVALID_ARGUMENT):
        checked("TF_GraphGetTensorShape", g, x, (c.c_int64 * 5)(), 5)
    assert g.op("Reshape", g.placeholder(), g.op("Shape", x)).shape == [2, 3]


def test_an_input_of_unknown_rank_leaves_what_holds_for_every_rank():
    g = Graph()
    x, matrix, window = g.placeholder(), g.placeholder(shape=[2, 3]), {"strides": [1] * 4, "padding": "SAME"}
    assert g.op("MatMul", matrix, x, transpose_b=True).shape == [2, -1]
    assert g.op("MatMul", x, x).shape == [-1, -1]
    assert g.op("Conv2D", x, g.placeholder(shape=[3, 3, 2, 5]), **window).shape == [-1, -1, -1, 5]
    assert g.op("Transpose", x, [1, 0]).shape == [-1, -1]
    assert g.op("ConcatV2", [x, matrix], 0).shape == [-1, 3]
    assert g.op("L2Loss", x).shape == []
    assert g.op("AddV2", x, g.placeholder(shape=[2] * 9)).shape is None
    for axis in range(12):
        assert g.op("Sum", x, axis).shape is None and g.op("ExpandDims", x, axis).shape is None


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_the_extreme_of_a_scalar_is_refused_only_when_it_runs(op):
    g = Graph()
    position = g.op(op, 1.0, 0)
    assert position.shape == []
    with raises(Code.INVALID_ARGUMENT):
        Session(g).run(position)


def test_a_partly_known_shape_operand_counts():
    g = Graph()
    x = g.placeholder(shape=[None, 6, 4])
    sizes = g.op("Shape", x)
    batch, rest = (
        g.op("StridedSlice", sizes, [0], [1], [1], shrink_axis_mask=1),
        g.op("StridedSlice", sizes, [1], [3], [1]),
    )
    assert g.op("Reshape", x, g.op("Pack", [batch, 24])).shape == [-1, 24]
    assert g.op("Fill", g.op("ConcatV2", [rest, g.placeholder("int32", [1])], 0), 0.0).shape == [6, 4, -1]
    assert g.op("Tile", x, g.op("Pack", [2, batch, 2])).shape == [-1, -1, 8]


def test_shapes_pass_through_conditionals():
    g = Graph()
    if_false, _ = g.op("Switch", g.placeholder(shape=[2, 3]), g.placeholder(bool))
    merged, index = g.op("Merge", [if_false, g.placeholder(shape=[2, 4])])
    assert (if_false.shape, merged.shape, index.shape) == ([2, 3], [2, -1], [])


def test_handle_data_can_be_copied():
    g = Graph()
    variable, argument = g.op("VarHandleOp", dtype="int32", shape=[2, None]), g.placeholder(20)
    assert tf.TF_GetHandleShapeAndType(g, argument) is None
    data = take_buffer(tf.TF_GetHandleShapeAndType(g, variable))
    checked("TF_SetHandleShapeAndType", g, argument, data, len(data))
    assert g.op("ReadVariableOp", argument, dtype="int32").shape == [2, -1]


def test_constants_are_evaluated_where_nothing_is_fed():
    g, result = Graph(), c.c_void_p()
    x = g.placeholder(shape=[2, 3])
    known = {g.op("AddV2", 2, 3): 5, g.op("Size", x): 6, g.op("Sum", g.op("Fill", [100, 100], 2), [0, 1]): 20000}
    for output, value in known.items():
        assert checked("TF_TryEvaluateConstant", g, output, c.byref(result)) and take_tensor(result) == value
    for output in g.op("Neg", x), g.op("RandomUniform", [2], dtype="float32"):
        assert not checked("TF_TryEvaluateConstant", g, output, c.byref(result))


def test_changes_reach_shapes_consumers_and_sessions():
    g = Graph()
    a, b = g.constant([[1.0, 2.0]], name="a"), g.placeholder(name="b")
    y, session = g.op("MatMul", a, a, transpose_b=True, name="y"), Session(g)
    assert session.run(y).tolist() == [[5]]
    checked("TF_SetAttr", g, y.oper, "transpose_a", lend_buffer(encode_attr("bool", True)))
    checked("TF_ClearAttr", g, y.oper, "transpose_b")
    assert y.shape == [2, 2] and session.run(y).tolist() == [[1, 2], [2, 4]]
    checked("TF_UpdateEdge", g, b, Port(y.oper, 1))
    assert consumers(a) == [(b"y", 0)] and session.run(y, {b: [[3.0]]}).tolist() == [[3], [6]]

    tf.TF_AddOperationControlInput(g, y.oper, g.op("NoOp", name="first"))
    tf.TF_SetRequestedDevice(g, y.oper, "/cpu:0")
    tf.TF_SetFullType(g, y.oper, lend_buffer(b"\x08\x03"))
    assert (node_def(y).all(3), node_def(y).text(4), node_def(y).raw(7)) == (
        [b"a", b"b", b"^first"],
        "/cpu:0",
        b"\x08\x03",
    )
    tf.TF_RemoveAllControlInputs(g, y.oper)
    assert tf.TF_OperationNumControlInputs(y.oper) == tf.TF_OperationNumControlOutputs(g["first"].oper) == 0


def test_a_change_that_breaks_a_node_is_refused():
    g = Graph()
    y = g.op("Neg", g.placeholder(shape=[2]))
    for source in g.placeholder("int32"), g.placeholder(shape=[3]), g.op("Abs", y):
        with raises(Code.INVALID_ARGUMENT):
            checked("TF_UpdateEdge", g, source, Port(y.oper, 0))
    with raises(Code.OUT_OF_RANGE):
        checked("TF_UpdateEdge", g, g.placeholder(), Port(y.oper, 1))
    with raises(Code.INVALID_ARGUMENT):
        checked("TF_ClearAttr", g, y.oper, "T")
    assert y.shape == [2]


def test_while_loops_nest_and_keep_constants_inside():
    def body(outer, n, total):
        _, total = outer.while_loop(
            lambda g, i, _: g.op("Greater", i, 0), lambda g, i, t: [g.op("Sub", i, 1), g.op("AddV2", t, i)], [n, total]
        )
        return [outer.op("Sub", n, 1), total]

    g = Graph()
    count = g.placeholder("int32")
    _, total = g.while_loop(lambda g, n, _: g.op("Greater", n, 0), body, [count, 0])
    copy = Graph().load(g.graph_def())
    for n, want in (0, 0), (4, 20):
        assert Session(g).run(total, {count: n}) == want
        assert Session(copy).run(copy[total.operation.name], {copy[count.operation.name]: n}) == want


def test_a_bad_loop_adds_nothing():
    g = Graph()
    start = g.constant(np.int32(0), name="start")
    with raises(Code.INVALID_ARGUMENT):
        g.while_loop(lambda _, n: n, lambda _, n: [n], [start])
    with raises(Code.INVALID_ARGUMENT):
        g.while_loop(lambda part, _: part.constant(True), lambda part, _: [part.constant(1.0)], [start])
    with raises(Code.INVALID_ARGUMENT, "`body_outputs[0]` field isn't set"):
        g.while_loop(lambda part, _: part.constant(True), lambda *_: [], [start])
    tf.TF_AbortWhile(c.byref(checked("TF_NewWhile", g, c.byref(start), 1)))
    assert g.names() == ["start"]

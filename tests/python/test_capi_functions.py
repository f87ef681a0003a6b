"""Functions, and the lists of ops, kernels and ApiDefs."""

import ctypes as c

import pytest
from millrace_testing import (
    Code,
    Function,
    Graph,
    Port,
    Session,
    array_of,
    checked,
    encode_attr,
    lend_buffer,
    raises,
    read_buffer,
    take_buffer,
    tf,
)
from wire_format import Message, encode


def sum_and_halves(name="fn", op="AddV2"):
    body = Graph()
    a, b = body.placeholder(shape=[None], name="1st/A"), body.placeholder(name="b")
    total = body.op(op, a, b, name="total")
    return body.to_function(name, [a, b], [total, body.op("Split", 0, total, num_split=2, name="halves")[1], a])


def definition(function):
    return read_buffer("TF_FunctionToFunctionDef", function)


def imported(data):
    return Function(checked("TF_FunctionImportFunctionDef", data, len(data)))


def to_function(g, body, inputs, outputs, names=None, append_hash=0):
    nodes = (-1, None) if body is None else (len(body), array_of(c.c_void_p, (node.oper for node in body)))
    ports = len(inputs), array_of(Port, inputs), len(outputs), array_of(Port, outputs)
    names = names and array_of(c.c_char_p, names)
    return Function(checked("TF_GraphToFunction", g, "fn", append_hash, *nodes, *ports, names, None, "about"))


def test_a_function_names_its_arguments_after_their_nodes():
    function = Message(definition(sum_and_halves()))
    assert [arg.text(1) for arg in function.message(1).messages(2)] == ["st_a_0", "b"]
    returned = {entry.text(1): entry.text(2) for entry in function.messages(4)}
    assert returned == {"total": "total_0:z:0", "halves": "halves_0:output:1", "st_a": "st_a_0"}


def test_a_function_runs_after_round_trips():
    g = Graph()
    g.add_function(imported(definition(sum_and_halves())))
    g.op("fn", [1.0, 2.0], 10.0, name="call")
    copy = Graph().load(g.graph_def())
    assert [x.tolist() for x in Session(copy).run(copy["call"].operation.outputs)] == [[11, 12], [12], [1, 2]]
    functions = (c.c_void_p * 2)()
    assert tf.TF_GraphNumFunctions(copy) == checked("TF_GraphGetFunctions", copy, functions, 2) == 1
    assert Function(functions[0]).name == "fn"


def test_shapes_pass_through_calls():
    g = Graph()
    arguments = [g.placeholder(shape=[6]), g.constant(1.0)]
    results = g.op("PartitionedCall", arguments, f=sum_and_halves(), Tout=["float32"] * 3)
    assert [result.shape for result in results] == [[6], [3], [6]]


def test_placeholders_take_the_callers_attrs():
    dtype = {1: "T", 2: {9: "T"}}
    signature = {1: "twice", 2: {1: "x", 4: "T"}, 3: {1: "y", 4: "T"}, 4: {1: "T", 2: "type"}}
    g = Graph()
    g.add_function(
        imported(encode({1: signature, 3: {1: "add", 2: "AddV2", 3: ["x", "x"], 5: dtype}, 4: {1: "y", 2: "add:z:0"}}))
    )
    assert Session(g).run([g.op("twice", 2), g.op("twice", 0.25)]) == [4, 0.5]


def test_an_unknown_op_in_a_function_fails_only_the_runs_that_call_it():
    broken = {1: {1: "broken", 3: {1: "y", 3: 1}}, 3: {1: "n", 2: "NoSuchOp"}, 4: {1: "y", 2: "n:out:0"}}
    g = Graph().load(encode({1: {1: "call", 2: "broken"}, 2: {1: broken}}))
    assert g["call"].shape is None and Session(g).run(g.constant(1)) == 1
    with raises(Code.NOT_FOUND, "NoSuchOp"):
        Session(g).run(g["call"])


def test_control_outputs_run_in_every_call():
    body = Graph()
    handle = body.placeholder(20)
    bump = body.to_function("bump", [handle], [], [body.op("AssignAddVariableOp", handle, 1)])
    g = Graph()
    g.add_function(bump)
    variable, session = g.op("VarHandleOp", dtype="int32", shape=[]), Session(g)
    for target in g.op("AssignVariableOp", variable, 5), g.op("bump", variable):
        session.run(targets=[target])
    assert session.run(g.op("ReadVariableOp", variable, dtype="int32")) == 6


def test_a_listed_body_with_named_outputs_and_a_hash():
    g = Graph()
    x = g.op("Abs", g.placeholder())
    y = g.op("Neg", x)
    function = Message(definition(to_function(g, [y], [x], [y], [b"result"])))
    assert [node.text(2) for node in function.messages(3)] == ["Neg"]
    assert (function.message(1).message(3).text(1), function.message(1).text(6)) == ("result", "about")
    first, again, other = (to_function(g, [y], [x], outputs, append_hash=1).name for outputs in ([y], [y], [x]))
    assert first.startswith("fn_") and first == again != other


def test_a_function_must_be_closed_and_unambiguous():
    g = Graph()
    x, variable = g.placeholder(), g.op("VariableV2", dtype="float32", shape=[])
    y, late = g.op("Neg", x), g.op("Neg", x, after=[g.op("NoOp")])
    cases = ([y], [], [y]), ([], [x], [y]), ([y], [x, x], [y]), ([late], [x], [late]), ([variable], [], [variable])
    for case in (*cases, ([y], [x], [y, y], [b"a", b"a"])):
        with raises(Code.INVALID_ARGUMENT):
            to_function(g, *case)


def test_a_name_belongs_to_one_function_with_one_gradient():
    g, function = Graph(), sum_and_halves()
    for _ in range(2):
        checked("TF_GraphCopyFunction", g, function, sum_and_halves("slope"))
    for clash in (sum_and_halves(op="Mul"), None), (sum_and_halves("Relu"), None), (function, sum_and_halves("other")):
        with raises(Code.INVALID_ARGUMENT):
            checked("TF_GraphCopyFunction", g, *clash)
    assert tf.TF_GraphNumFunctions(g) == 2 and Message(g.graph_def()).message(2).all(2) == [
        encode({1: "fn", 2: "slope"})
    ]


def test_function_attrs():
    function, value = sum_and_halves(), encode_attr("bool", True)
    checked("TF_FunctionSetAttrValueProto", function, "_noinline", value, len(value))
    assert read_buffer("TF_FunctionGetAttrValueProto", imported(definition(function)), "_noinline") == value
    with raises(Code.INVALID_ARGUMENT, "Function 'fn' has no attr named 'missing'."):
        read_buffer("TF_FunctionGetAttrValueProto", function, "missing")
    with raises(Code.INVALID_ARGUMENT):
        imported(b"\0\0\0")


def test_a_while_can_take_one_more_variable():
    def part(name, results):
        body = Graph()
        inputs = [body.placeholder("int32"), body.placeholder()]
        return body.to_function(name, inputs, results(body, *inputs))

    g = Graph()
    condition = part("cond", lambda body, n, _: [body.op("Less", n, 3)])
    step = part("step", lambda body, n, x: [body.op("AddV2", n, 1), body.op("Mul", x, 2.0)])
    loop = g.op("StatelessWhile", [0], cond=condition, body=step).operation
    checked("TF_SetAttr", g, loop, "T", lend_buffer(encode_attr("list(type)", ["int32", "float32"])))
    checked("TF_AddWhileInputHack", g, g.constant(1.0), loop)
    assert Session(g).run(loop.outputs) == [3, 8]


@pytest.fixture(scope="module")
def op_list():
    return take_buffer(tf.TF_GetAllOpList())


def test_the_op_list_has_every_schema(op_list):
    ops = {op.text(1): op for op in Message(op_list).messages(1)}
    attrs = {attr.text(1): attr for attr in ops["Conv2D"].messages(4)}
    assert len(ops) == 1778 and ops["CudnnRNN"].number(17) == 1
    assert attrs["dilations"].message(3).message(1).packed_ints(3) == [1, 1, 1, 1]
    assert attrs["padding"].message(7).message(1).all(2) == [b"SAME", b"VALID", b"EXPLICIT"]


def test_kernels_are_listed():
    every = Message(take_buffer(checked("TF_GetAllRegisteredKernels"))).all(1)
    matmul = Message(take_buffer(checked("TF_GetRegisteredKernelsForOp", "MatMul"))).all(1)
    assert {(kernel.text(1), kernel.text(2)) for kernel in map(Message, matmul)} == {("MatMul", "CPU")}
    assert set(matmul) < set(every) and take_buffer(checked("TF_GetRegisteredKernelsForOp", "NoSuchOp")) == b""


API_DEFS = b"""op {
  graph_op_name: "Sub"
  visibility: HIDDEN
  endpoint { name: "math.minus" }
  in_arg { name: "x" rename_to: "left" }
  arg_order: "y"
  arg_order: "x"
  summary: "Takes `y` from `x`."
  description: <<END
Two "lines",
with a \\ too.
END
}"""


def test_api_defs_merge_until_they_are_read(op_list):
    apis = checked("TF_NewApiDefMap", lend_buffer(op_list))
    checked("TF_ApiDefMapPut", apis, API_DEFS, len(API_DEFS))
    stray = b'op { graph_op_name: "Mul" in_arg { name: "w" } }'
    with raises(Code.FAILED_PRECONDITION):
        checked("TF_ApiDefMapPut", apis, stray, len(stray))
    api = Message(take_buffer(checked("TF_ApiDefMapGet", apis, "Sub", 3)))
    assert (api.number(2), api.message(3).text(1), api.all(11)) == (3, "math.minus", [b"y", b"x"])
    assert [arg.text(2) for arg in api.messages(4)] == ["left", "y"]
    assert (api.text(7), api.text(8)) == ("Takes `y` from `left`.", 'Two "lines",\nwith a \\ too.')
    assert checked("TF_ApiDefMapGet", apis, "NoSuchOp", 8) is None
    with raises(Code.FAILED_PRECONDITION):
        checked("TF_ApiDefMapPut", apis, API_DEFS, len(API_DEFS))
    tf.TF_DeleteApiDefMap(apis)

"""Importing GraphDefs."""

import ctypes as c

import pytest
from millrace_testing import Code, Graph, Port, Session, checked, encode_attr, lend_buffer, raises, read_buffer, tf
from wire_format import Message, encode

FLOAT = encode_attr("type", "float32")


def node(name, op, *inputs, **attrs):
    attrs = attrs or ({} if op == "NoOp" else {"dtype" if op == "Placeholder" else "T": FLOAT})
    return {1: name, 2: op, 3: inputs, 5: [{1: key, 2: value} for key, value in attrs.items()]}


def graph_def(*nodes, producer=1000):
    return encode({1: nodes, 4: {1: producer}})


def inputs_of(g, name):
    return [text.decode() for text in Message(read_buffer("TF_OperationToNodeDef", g[name].oper)).all(3)]


NEG = graph_def(node("x", "Placeholder"), node("first", "NoOp"), node("y", "Neg", "x", "^first"))


@pytest.fixture
def options():
    made = tf.TF_NewImportGraphDefOptions()
    yield made
    tf.TF_DeleteImportGraphDefOptions(made)


def test_a_long_chain_in_reverse_order():
    chain = [node(f"n{i + 1}", "Neg", f"n{i}") for i in range(20_000)]
    g = Graph().load(graph_def(*chain[::-1], node("n0", "Placeholder", dtype=FLOAT, shape=encode_attr("shape", [3]))))
    assert g["n20000"].shape == [3]


@pytest.mark.parametrize("producer, shape", [(0, None), (21, None), (22, [])])
def test_an_empty_placeholder_shape_once_meant_unknown(producer, shape):
    scalar = node("x", "Placeholder", dtype=FLOAT, shape=encode_attr("shape", []))
    g = Graph().load(graph_def(scalar, producer=producer))
    assert g["x"].shape == shape and Message(read_buffer("TF_GraphVersions", g)).number(1) == producer


def test_recorded_shapes_add_to_inferred_ones():
    x = node("x", "Placeholder", dtype=FLOAT, shape=encode_attr("shape", [2, None]))
    y = node("y", "Neg", "x", T=FLOAT, _output_shapes=encode_attr("list(shape)", [[None, 5]]))
    assert Graph().load(graph_def(x, y, node("z", "Neg", "y")))["z"].shape == [2, 5]


X = node("x", "Placeholder")
BAD_GRAPHS = {
    "garbage": (Code.INVALID_ARGUMENT, b"\xff\xff\xff"),
    "cut short": (Code.INVALID_ARGUMENT, NEG[:-9]),
    "unknown op": (Code.NOT_FOUND, graph_def(X, node("y", "NoSuchOp", "x"))),
    "unknown input": (Code.INVALID_ARGUMENT, graph_def(X, node("y", "Neg", "z"))),
    "unknown output": (Code.INVALID_ARGUMENT, graph_def(X, node("y", "Neg", "x:1"))),
    "bad name": (Code.INVALID_ARGUMENT, graph_def(X, node("a:b", "NoOp"))),
    "one name twice": (Code.INVALID_ARGUMENT, graph_def(X, X)),
    "a name of the graph": (Code.INVALID_ARGUMENT, graph_def(X, node("kept", "NoOp"))),
    "cycle": (Code.INVALID_ARGUMENT, graph_def(X, node("a", "Neg", "b"), node("b", "Neg", "a"))),
    "control before data": (Code.INVALID_ARGUMENT, graph_def(X, node("y", "Neg", "^x", "x"))),
    "wrong dtype": (Code.INVALID_ARGUMENT, graph_def(X, node("y", "Neg", "x", T=encode_attr("type", "int32")))),
    "attr of another type": (Code.INVALID_ARGUMENT, graph_def(X, node("y", "Neg", "x", T=encode_attr("int", 1)))),
    "absurd length": (Code.INVALID_ARGUMENT, graph_def(X, node("y", "Unpack", "x", T=FLOAT, num=encode({3: 2**40})))),
    "from the future": (Code.INVALID_ARGUMENT, encode({1: X, 4: {2: 10**6}})),
    "removed op": (Code.UNIMPLEMENTED, graph_def(X, node("y", "BatchSelfAdjointEig", "x"))),
}


@pytest.mark.parametrize("code, data", BAD_GRAPHS.values(), ids=BAD_GRAPHS)
def test_a_failed_import_adds_nothing(code, data):
    g = Graph()
    g.op("NoOp", name="kept")
    with raises(code):
        g.load(data)
    assert g.load(NEG).names()[0] == "kept" and len(g.names()) == 4


def test_names_and_prefixes_are_made_unique(options):
    g = Graph().load(NEG)
    tf.TF_ImportGraphDefOptionsSetUniquifyNames(options, 1)
    assert inputs_of(g.load(NEG, options), "y_1") == ["x_1", "^first_1"]
    tf.TF_ImportGraphDefOptionsSetPrefix(options, "copy")
    tf.TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1)
    tf.TF_ImportGraphDefOptionsSetDefaultDevice(options, "/cpu:0")
    g.load(NEG, options).load(NEG, options)
    assert (
        inputs_of(g, "copy/y") == ["copy/x", "^copy/first"] and tf.TF_OperationDevice(g["copy_1/y"].oper) == b"/cpu:0"
    )


def test_colocations_follow_the_prefix_and_must_exist(options):
    follower = node("y", "NoOp", _class=encode_attr("list(string)", ["loc:@x"]))
    tf.TF_ImportGraphDefOptionsSetPrefix(options, "p")
    g = Graph().load(graph_def(follower, X), options)
    assert read_buffer("TF_OperationGetAttrValueProto", g["p/y"].oper, "_class") == encode_attr(
        "list(string)", ["loc:@p/x"]
    )
    with raises(Code.INVALID_ARGUMENT, "colocated"):
        Graph().load(graph_def(follower), options)
    tf.TF_ImportGraphDefOptionsSetValidateColocationConstraints(options, 0)
    assert Graph().load(graph_def(follower), options).names() == ["p/y"]


def test_mappings_dependencies_and_results(options):
    g = Graph()
    two, before, instead = g.constant(2.0, name="two"), g.op("NoOp", name="before"), g.op("NoOp", name="instead")
    tf.TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, two)
    tf.TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 3, two)
    tf.TF_ImportGraphDefOptionsRemapControlDependency(options, "first", instead)
    tf.TF_ImportGraphDefOptionsAddControlDependency(options, before)
    tf.TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0)
    tf.TF_ImportGraphDefOptionsAddReturnOutput(options, "x", 0)
    tf.TF_ImportGraphDefOptionsAddReturnOperation(options, "first")
    assert tf.TF_ImportGraphDefOptionsNumReturnOutputs(options) == 2
    assert tf.TF_ImportGraphDefOptionsNumReturnOperations(options) == 1
    results = checked("TF_GraphImportGraphDefWithResults", g, lend_buffer(NEG), options)

    count, outputs, operations = c.c_int(), c.POINTER(Port)(), c.POINTER(c.c_void_p)()
    tf.TF_ImportGraphDefResultsReturnOutputs(results, c.byref(count), c.byref(outputs))
    assert [g["y"], two] == outputs[: count.value]
    tf.TF_ImportGraphDefResultsReturnOperations(results, c.byref(count), c.byref(operations))
    assert operations[: count.value] == [g["first"].oper]
    names, indices = c.POINTER(c.c_char_p)(), c.POINTER(c.c_int)()
    tf.TF_ImportGraphDefResultsMissingUnusedInputMappings(results, c.byref(count), c.byref(names), c.byref(indices))
    assert (names[: count.value], indices[: count.value]) == ([b"absent"], [3])
    tf.TF_DeleteImportGraphDefResults(results)
    assert sorted(inputs_of(g, "y")) == ["^before", "^instead", "two"] and Session(g).run(g["y"]) == -2


def test_return_outputs_must_fit_their_array(options):
    g, output = Graph(), Port()
    tf.TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0)
    with raises(Code.INVALID_ARGUMENT):
        checked("TF_GraphImportGraphDefWithReturnOutputs", g, lend_buffer(NEG), options, c.byref(output), 0)
    checked("TF_GraphImportGraphDefWithReturnOutputs", g, lend_buffer(NEG), options, c.byref(output), 1)
    assert g["y"] == output


def test_two_copies_of_a_loop_can_feed_each_other(options):
    source = Graph()
    source.while_loop(
        lambda g, n: g.op("Less", n, 100), lambda g, n: [g.op("Mul", n, 3)], [source.placeholder("int32", name="x")]
    )
    g = Graph().load(source.graph_def())
    tf.TF_ImportGraphDefOptionsSetUniquifyNames(options, 1)
    tf.TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, g.op("Sub", g["while/Exit"], 241))
    assert Session(g.load(source.graph_def(), options)).run(g["while/Exit_1"], {g["x"]: 1}) == 162

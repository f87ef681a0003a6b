"""The calls that existing clients make, in their order and with their habits."""

import ctypes as c
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from millrace_testing import (
    STRING,
    Code,
    Graph,
    Session,
    StatusError,
    array_of,
    checked,
    dtype_number,
    encode_attr,
    raises,
    read_buffer,
    take_buffer,
    tf,
)
from millrace_testing.eager import Context, Handle
from millrace_testing.models import DATA, load_saved_model, write_saved_model
from millrace_testing.tensors import STRING_BYTES, Deallocator
from numpy import float32, int32, int64
from numpy.testing import assert_array_equal
from wire_format import Message, encode

FLOAT, INT32, INT64 = map(dtype_number, (float32, int32, int64))
TEXTS = [b"", b"short", b"too long to lie inside its element"]

both_modes = pytest.mark.parametrize("is_async", [False, True])


def execute(context, name, *steps):
    """Takes the steps in order: an input, a list of inputs, or a tuple of a setter's suffix and its arguments."""
    op, output, count = checked("TFE_NewOp", context, name), c.c_void_p(), c.c_int(1)
    try:
        for step in steps:
            if isinstance(step, tuple):
                getattr(tf, f"TFE_OpSetAttr{step[0]}")(op, *step[1:])
            elif isinstance(step, list):
                checked("TFE_OpAddInputList", op, array_of(c.c_void_p, (x.pointer for x in step)), len(step))
            else:
                checked("TFE_OpAddInput", op, Handle.of(step))
        checked("TFE_Execute", op, c.byref(output), c.byref(count))
    finally:
        tf.TFE_DeleteOp(op)
    return Handle(output.value)


def handle_of(tensor):
    handle = Handle(checked("TFE_NewTensorHandle", tensor))
    tf.TF_DeleteTensor(tensor)
    return handle


def message_of(code, call):
    with pytest.raises(StatusError) as caught:
        call()
    assert caught.value.code == code
    return caught.value.message


@both_modes
def test_cppflow_sets_attrs_to_their_defaults_after_the_inputs_have_decided_them(is_async):
    context, pair = Context(is_async), [Handle.of(float32([1])), Handle.of(float32([2]))]
    filled = execute(context, "Fill", int64([2]), float32(3), ("Type", "index_type", INT32))
    assert_array_equal(filled.numpy(), [3, 3])
    joined = execute(context, "ConcatV2", pair, int64(0), ("Int", "N", 5), ("Type", "Tidx", INT32))
    assert_array_equal(joined.numpy(), [1, 2])
    same = execute(context, "IdentityN", pair[:1], ("TypeList", "T", array_of(c.c_int, [INT32]), 1))
    assert_array_equal(same.numpy(), [1])


def test_an_attr_keeps_its_first_value():
    context, x = Context(), float32([1])
    assert execute(context, "Cast", x, ("Type", "DstT", INT32), ("Type", "DstT", INT64)).numpy().dtype == int32
    with raises(Code.INVALID_ARGUMENT, "int32"):
        execute(context, "Neg", ("Type", "T", INT32), x)


def test_ffmpeg_reads_the_frame_size_runs_init_and_filters_on_several_threads():
    source = Graph()
    gain = source.op("VariableV2", dtype=float32, shape=[])
    source.op("NoOp", after=[source.op("Assign", gain, 2.0)], name="init")
    source.op("Mul", source.placeholder(float32, [1, None, None, 3], name="x"), gain, name="y")

    g = Graph().load(source.graph_def())
    x, y, session = g["x"], g["y"], Session(g, config=encode({2: 2, 5: 2}))
    assert (x.dtype, x.shape, y.shape) == (FLOAT, [1, -1, -1, 3], [1, -1, -1, 3])
    session.run(targets=[g["init"].operation])
    frames = [np.full((1, 2 + n % 3, 4, 3), n, float32) for n in range(60)]
    with ThreadPoolExecutor(4) as threads:
        for frame, filtered in zip(frames, threads.map(lambda f: session.run(y, {x: f}), frames), strict=True):
            assert_array_equal(filtered, 2 * frame, strict=True)
    g.delete()
    checked("TF_CloseSession", session)


def test_essentia_opens_its_own_session_on_a_loaded_graph(tmp_path):
    source = Graph()
    x = source.placeholder(float32, [None], name="x")
    loaded = load_saved_model(write_saved_model(tmp_path, source, {"x": x}, {"y": source.op("Neg", x, name="y")}))
    g = loaded.graph
    x, y = g["x"], g["y"]
    loaded.delete()
    session = Session(g)
    g.delete()
    assert_array_equal(session.run(y, {x: [1.0, 2.0]}), [-1, -2])


def strings_written_in_place(texts):
    tensor = tf.TF_AllocateTensor(STRING, array_of(c.c_int64, [len(texts)]), 1, STRING_BYTES * len(texts))
    for i, text in enumerate(texts):
        tf.TF_StringInit(tf.TF_TensorData(tensor) + STRING_BYTES * i)
        tf.TF_StringCopy(tf.TF_TensorData(tensor) + STRING_BYTES * i, text, len(text))
    return handle_of(tensor)


def free_strings_and_delete(handle):
    tensor = checked("TFE_TensorHandleResolve", handle)
    for i in range(tf.TF_TensorElementCount(tensor)):
        tf.TF_StringDealloc(tf.TF_TensorData(tensor) + STRING_BYTES * i)
    tf.TF_DeleteTensor(tensor)
    handle.delete()


@both_modes
@pytest.mark.parametrize("input_goes_first", [False, True])
def test_tfjs_node_frees_the_strings_of_inputs_and_results(is_async, input_goes_first):
    context = Context(is_async)
    for _ in range(20):
        source = strings_written_in_place(TEXTS)
        doubled = context.op("ConcatV2", [source, source], int32(0))
        context.wait()
        first, second, expected = (source, doubled, TEXTS * 2) if input_goes_first else (doubled, source, TEXTS)
        free_strings_and_delete(first)
        assert second.numpy().tolist() == expected
        free_strings_and_delete(second)


@pytest.mark.parametrize("size", [16, 2**20])
def test_tfjs_node_gets_its_array_back_once_and_on_its_own_thread(size):
    context, releases = Context(), []
    release = Deallocator(lambda data, *_: releases.append((data, threading.get_ident())))
    memory = np.ones(size + 16, float32)
    aligned = memory.ctypes.data + -memory.ctypes.data % 64
    lent = handle_of(tf.TF_NewTensor(FLOAT, array_of(c.c_int64, [size]), 1, aligned, 4 * size, release, None))
    doubled, reshaped = context.op("AddV2", lent, lent), context.op("Reshape", lent, int32([2, -1]))
    lent.delete()
    assert not releases and (memory == 1).all()
    assert_array_equal(reshaped.numpy(), np.ones((2, size // 2)))
    reshaped.delete()
    assert releases == [(aligned, threading.get_ident())]
    assert_array_equal(doubled.numpy(), 2)


def test_tfjs_node_adds_a_list_one_by_one_and_then_gives_its_length():
    context, inputs = Context(), (float32([1]), float32([2]), int64(0))
    attrs = ("Type", "T", FLOAT), ("Type", "Tidx", INT64)
    assert_array_equal(execute(context, "ConcatV2", *inputs, ("Int", "N", 2), *attrs).numpy(), [1, 2])
    with raises(Code.INVALID_ARGUMENT):
        execute(context, "ConcatV2", *inputs, ("Int", "N", 3), *attrs)


def test_tfjs_node_finds_the_cpu_and_passes_handles_through_a_saved_model():
    context = Context()
    devices = checked("TFE_ContextListDevices", context)
    assert checked("TF_DeviceListType", devices, 0) == b"CPU"
    name = checked("TF_DeviceListName", devices, 0)
    tf.TF_DeleteDeviceList(devices)

    session = load_saved_model(DATA / "affine")
    fed = checked("TFE_TensorHandleResolve", context.op("Square", float32([[1, 2, 3]]), device=name))
    [result] = session.run_tensors([session.graph["PartitionedCall"]], {session.graph["negate_x"]: fed})
    tf.TF_DeleteTensor(fed)
    negated = handle_of(result)
    session.delete()
    assert_array_equal(context.op("Sum", negated, int32(1)).numpy(), [-14])


@pytest.mark.parametrize("node, attr", [("feed", "missing"), ("scope/other_1", "_class")])
def test_dotnet_compares_the_whole_message_for_a_missing_attr(node, attr):
    operation = Graph().placeholder(name=node).operation
    for read in (
        lambda: read_buffer("TF_OperationGetAttrValueProto", operation, attr),
        lambda: checked("TF_OperationGetAttrMetadata", operation, attr),
    ):
        assert message_of(Code.INVALID_ARGUMENT, read) == f"Operation '{node}' has no attr named '{attr}'."


def test_dotnet_asks_an_eager_op_for_the_types_and_lengths_of_its_parts():
    context, is_list, x = Context(), c.c_ubyte(), Handle.of(float32(1))
    assert checked("TFE_OpNameGetAttrType", context, "Conv2D", "strides", c.byref(is_list)) == 1 and is_list.value
    op = checked("TFE_NewOp", context, "IdentityN")
    checked("TFE_OpAddInputList", op, array_of(c.c_void_p, [x.pointer] * 2), 2)
    assert checked("TFE_OpGetInputLength", op, "input") == checked("TFE_OpGetOutputLength", op, "output") == 2
    for function in "TFE_OpGetInputLength", "TFE_OpGetOutputLength":
        with raises(Code.INVALID_ARGUMENT, "missing"):
            checked(function, op, "missing")
    tf.TFE_DeleteOp(op)


def test_dotnet_finds_a_def_for_an_op_without_a_kernel():
    assert "CudnnRNN" in {op.text(1) for op in Message(take_buffer(tf.TF_GetAllOpList())).messages(1)}
    assert Message(read_buffer("TF_GraphGetOpDef", Graph(), "CudnnRNN")).text(1) == "CudnnRNN"


def test_haskell_imports_more_nodes_under_a_live_session():
    g = Graph()
    session, options = Session(g), tf.TF_NewImportGraphDefOptions()
    int_attr = {1: "T", 2: encode_attr("type", int32)}
    first = Graph()
    first.constant(3, name="n0")
    g.load(first.graph_def())
    for step, expected in enumerate([9, 81], 1):
        earlier = f"n{step - 1}"
        tf.TF_ImportGraphDefOptionsAddInputMapping(options, earlier, 0, g[earlier])
        g.load(encode({1: {1: f"n{step}", 2: "Square", 3: earlier, 5: int_attr}}), options)
        assert session.run(g[f"n{step}"]) == expected
    tf.TF_DeleteImportGraphDefOptions(options)


def test_haskell_offset_strings_outlive_their_buffer_in_a_constant_and_a_variable():
    elements, start = b"", STRING_BYTES * len(TEXTS)
    for i, text in enumerate(TEXTS):
        elements += struct.pack("<III12x", len(text) * 4 + 2, start - STRING_BYTES * i, 0)
        start += len(text)
    memory = c.create_string_buffer(elements + b"".join(TEXTS), start)
    wipe = Deallocator(lambda data, length, _: c.memset(data, 0xFF, length) and None)
    tensor = tf.TF_NewTensor(STRING, array_of(c.c_int64, [len(TEXTS)]), 1, memory, start, wipe, None)

    g = Graph()
    description = tf.TF_NewOperation(g, "Const", "constant")
    checked("TF_SetAttrTensor", description, "value", tensor)
    tf.TF_SetAttrType(description, "dtype", STRING)
    checked("TF_FinishOperation", description)
    x, variable, session = g.placeholder(bytes), g.op("VariableV2", dtype=bytes, shape=[len(TEXTS)]), Session(g)
    session.run_tensors([], {x: tensor}, [g.op("Assign", variable, x)])
    tf.TF_DeleteTensor(tensor)
    assert memory.raw == b"\xff" * start
    assert [texts.tolist() for texts in session.run([g["constant"], variable])] == [TEXTS, TEXTS]


def test_ruby_ends_a_dataset_loop_on_the_whole_message():
    context, element = Context(), {"output_types": [int32], "output_shapes": [[]]}
    dataset = context.op("TensorSliceDataset", [int32([5, 6])], output_shapes=[[]])
    iterator, _ = context.op("AnonymousIteratorV2", **element)
    context.op("MakeIterator", dataset, iterator)

    def take():
        return context.op("IteratorGetNextSync", iterator, **element).numpy()

    assert [take(), take()] == [5, 6]
    assert message_of(Code.OUT_OF_RANGE, take) == "End of sequence"

"""Small inputs that ask for too much, or whose parts contradict each other."""

import ctypes as c

import numpy as np
import pytest
from millrace_testing import VARIANT, Code, Graph, Session, new_tensor, raises, run_op, tf

NO_KEYS = np.array([], object)
NO_RAGGED = {"ragged_value_types": [], "ragged_split_types": []}


def nested(g, first, wrap, depth):
    def body(inner, i, value):
        return [inner.op("AddV2", i, 1), wrap(inner, value)]

    return g.while_loop(lambda inner, i, _: inner.op("Less", i, depth), body, [0, first])[1]


def nested_optional(g, depth):
    return nested(g, g.op("OptionalNone"), lambda inner, value: inner.op("OptionalFromValue", [value]), depth)


def test_deeply_nested_optionals_are_freed():
    g = Graph()
    assert Session(g).run(g.op("OptionalHasValue", nested_optional(g, 100_000)))


def test_a_long_chain_of_gradient_arrays_is_freed():
    g = Graph()
    array, flow = g.op("TensorArrayV3", 3, dtype=np.float32)
    last = nested(g, array, lambda inner, handle: inner.op("TensorArrayGradV3", handle, 0.0, source="s")[0], 100_000)
    assert Session(g).run(g.op("TensorArraySizeV3", last, flow)) == 3


@pytest.mark.parametrize("op", ["ZerosLike", "AddN"])
def test_arithmetic_on_variants_has_a_depth_limit(op):
    def has_value(depth):
        g = Graph()
        optional = nested_optional(g, depth)
        return Session(g).run(g.op("OptionalHasValue", g.op(op, [optional] * 2 if op == "AddN" else optional)))

    assert has_value(50)
    with raises(Code.RESOURCE_EXHAUSTED, "nested more than"):
        has_value(1000)


@pytest.mark.parametrize("constants", [False, True])
@pytest.mark.parametrize(("count", "types"), [(0, 40), (2, 1)])
def test_sparse_features_are_counted_once(count, types, constants):
    inputs = [b""], NO_KEYS, [b"a"] * types, NO_KEYS, NO_KEYS, []
    attrs = {"num_sparse": count, "sparse_types": [np.int64] * types, "dense_shapes": [], **NO_RAGGED}
    with raises(Code.INVALID_ARGUMENT, "need as many sparse_types"):
        run_op("ParseExampleV2", *inputs, constants=constants, **attrs)


def test_dense_feature_lists_are_counted_once():
    attrs = {"feature_list_dense_types": [np.int64], "feature_list_dense_shapes": [[]], "Nfeature_list_dense": 2}
    with raises(Code.INVALID_ARGUMENT, "need as many feature_list_dense_types"):
        run_op("ParseSequenceExampleV2", [b""], *[NO_KEYS] * 5, [b"a"], NO_KEYS, [True], [], **attrs)


def store_list(g, x):
    return g.op("TensorListFromTensor", x, -1), lambda v: g.op("TensorListStack", v, -1, element_dtype=np.float32)


def store_optional(g, x):
    attrs = {"output_types": [np.float32], "output_shapes": [None]}
    return g.op("OptionalFromValue", [x]), lambda v: g.op("OptionalGetValue", v, **attrs)


def store_ragged(g, x):
    attrs = {"input_ragged_rank": 1, "output_ragged_rank": 1, "Tvalues": np.float32}
    variant = g.op("RaggedTensorToVariant", [np.int64([0, 2])], x, batched_input=False)
    return variant, lambda v: g.op("RaggedTensorFromVariant", v, **attrs)[1]


def store_sparse(g, x):
    variant = g.op("SerializeSparse", np.int64([[0], [1]]), x, np.int64([2]), out_type=VARIANT)
    return variant, lambda v: g.op("DeserializeSparse", v, dtype=np.float32)[1]


@pytest.mark.parametrize("store", [store_list, store_optional, store_ragged, store_sparse])
def test_a_stored_variant_does_not_share_what_was_fed(store):
    g = Graph()
    x, variable = g.placeholder(), g.op("VarHandleOp", dtype=VARIANT, shape=None, shared_name="v")
    variant, unpack = store(g, x)
    session, fed = Session(g), new_tensor(np.float32([1, 2]))
    session.run_tensors([], {x: fed}, [g.op("AssignVariableOp", variable, variant)])
    c.memset(tf.TF_TensorData(fed), 0, 8)
    tf.TF_DeleteTensor(fed)
    assert session.run(unpack(g.op("ReadVariableOp", variable, dtype=VARIANT))).tolist() == [1, 2]


def test_joining_a_list_of_unset_items_takes_linear_time():
    g, size = Graph(), 200_000
    items = g.op("TensorListResize", g.op("EmptyTensorList", -1, -1, element_dtype=np.float32), size)
    items = g.op("TensorListSetItem", items, size - 1, np.float32([7]))
    joined, _ = Session(g).run(g.op("TensorListConcat", items, element_dtype=np.float32))
    assert joined.tolist() == [0] * (size - 1) + [7]


@pytest.mark.parametrize(("op", "reduce"), [("MaxPool", np.max), ("AvgPool", np.mean)])
def test_a_window_far_larger_than_the_image(op, reduce):
    x = np.arange(24, dtype=np.float32).reshape(1, 3, 4, 2)
    pooled = run_op(op, x, ksize=[1, 2**31 - 1, 2**31 - 1, 1], strides=[1, 1, 2, 1], padding="SAME")
    np.testing.assert_allclose(pooled, np.broadcast_to(reduce(x, (1, 2)), (1, 3, 2, 2)), 1e-6)


def test_row_splits_for_an_empty_tensor_of_very_many_rows():
    g = Graph()
    indices = g.op("Reshape", np.int32([]), np.int64([2**55, 0]))
    with raises(Code.RESOURCE_EXHAUSTED):
        Session(g).run(g.op("RaggedGather", [np.int64([0, 1])], [1.0], indices, OUTPUT_RAGGED_RANK=2))


def test_sizes_that_overflow():
    with raises(Code.INVALID_ARGUMENT, "product of dims"):
        run_op("UnravelIndex", np.int64([5]), np.int64([2**32 + 1, 2**32, 3]))
    with raises(Code.INVALID_ARGUMENT, "too large"):
        run_op("AsString", np.float32(1), precision=2**31 - 1)


def empty(g, shape, dtype=np.float32):
    return g.op("Reshape", np.array([], dtype), np.int64(shape))


def test_a_host_kernel_refuses_very_many_empty_rows():
    def formatted(shape):
        g = Graph()
        return Session(g).run(g.op("StringFormat", [empty(g, shape)], summarize=-1))

    assert formatted([2, 0]) == b"[[]\n []]"
    assert formatted([0, 2**40]) == b"[]"
    with raises(Code.RESOURCE_EXHAUSTED, "empty rows"):
        formatted([2**40, 0])
    with raises(Code.RESOURCE_EXHAUSTED, "zeros aside"):
        formatted([2, 0, 2**40])


def test_a_cross_of_very_many_empty_rows():
    feature = [np.zeros((0, 2), np.int64)], [np.int64([])], [np.int64([2**31, 1])]
    with raises(Code.RESOURCE_EXHAUSTED, "empty rows"):
        run_op("SparseCrossV2", *feature, [], "_")


@pytest.mark.parametrize(("op", "dtype", "last"), [("RFFT2D", np.float32, 2**30), ("IRFFT2D", np.complex64, 2**31 - 1)])
def test_a_long_transform_of_nothing_is_quick(op, dtype, last):
    g = Graph()
    result = g.op(op, empty(g, [0, 0, 0], dtype), np.int32([2**20 + 7, 2**31 - 1]))
    assert Session(g).run(result).shape == (0, 2**20 + 7, last)
    g = Graph()
    with raises(Code.RESOURCE_EXHAUSTED):
        Session(g).run(g.op(op, empty(g, [0, 0], dtype), np.int32([2**20 + 7, 2**31 - 1])))


def test_more_paths_than_beams():
    inputs = np.zeros((1, 100_000, 2), np.float32), np.ones(100_000, np.int32)
    for width, text in [(3, "beam_width"), (100_000, "only 2 beams")]:
        g = Graph()
        decoded = g.op("CTCBeamSearchDecoder", *inputs, beam_width=width, top_paths=10_000)
        with raises(Code.INVALID_ARGUMENT, text):
            Session(g).run(decoded[-1])


def wide_beam_search(g):
    logits = np.zeros((100, 1, 100), np.float32)
    return g.op("CTCBeamSearchDecoder", logits, np.int32([100]), beam_width=2**40, top_paths=1)[-1]


def long_edit_distance(g, size=300_000):
    sequence = np.stack([np.zeros(size, np.int64), np.arange(size)], 1), np.zeros(size, np.int32), np.int64([1, size])
    return g.op("EditDistance", *sequence, *sequence)


def many_disjoint_boxes(g, count=300_000):
    return g.op("NonMaxSuppressionV2", np.zeros((count, 4), np.float32), np.ones(count, np.float32), count, 0.5)


def many_wide_ngrams(g):
    attrs = {"separator": "", "left_pad": "", "right_pad": "", "pad_width": 0, "preserve_short_sequences": False}
    return g.op("StringNGrams", [b""] * 10**5, np.int64([0, 10**5]), ngram_widths=[10**5] * 10**5, **attrs)[0]


@pytest.mark.parametrize("slow", [wide_beam_search, long_edit_distance, many_disjoint_boxes, many_wide_ngrams])
def test_a_timeout_stops_a_host_kernel(slow):
    g = Graph()
    with raises(Code.DEADLINE_EXCEEDED):
        Session(g).run(slow(g), timeout_ms=50)

"""Shapes, data movement and indexing, against NumPy."""

import numpy as np
import pytest
from millrace_testing import Code, Graph, Session, raises, run_op
from numpy.testing import assert_array_equal

NUMBERS = np.arange(60).reshape(3, 4, 5)
# Long enough that each string has a block of its own.
STRINGS = np.array([b"%030d" % i for i in range(60)], object).reshape(3, 4, 5)
ARRAYS = [NUMBERS % 3 == 0, *(NUMBERS.astype(dtype) for dtype in ("i1", "f2", "f4", "u8", "c16")), STRINGS]

# The op, its other inputs, its attrs, and the same in NumPy.
MOVES = [
    ("Reshape", [[-1, 6]], {}, lambda x: x.reshape(-1, 6)),
    ("BroadcastTo", [[2, 3, 4, 5]], {}, lambda x: np.stack([x, x])),
    ("Tile", [[2, 1, 3]], {}, lambda x: np.tile(x, [2, 1, 3])),
    ("Transpose", [[2, 0, 1]], {}, lambda x: x.transpose(2, 0, 1)),
    ("ReverseV2", [[0, -1]], {}, lambda x: x[::-1, :, ::-1]),
    ("Reverse", [[False, True, False]], {}, lambda x: x[:, ::-1]),
    ("Roll", [[1, -7, 2], [0, 2, 2]], {}, lambda x: np.roll(x, [1, -5], [0, 2])),
    ("Slice", [[1, 0, 2], [2, -1, 1]], {}, lambda x: x[1:3, :, 2:3]),
    (
        "StridedSlice",
        [[-1, 0, 0, 9], [0, 0, 0, 0], [1, 1, 1, -2]],
        {"shrink_axis_mask": 1, "new_axis_mask": 2, "ellipsis_mask": 4},
        lambda x: x[-1, None, ..., 9:0:-2],
    ),
    (
        "MirrorPad",
        [[[2, 0], [0, 0], [1, 4]]],
        {"mode": "REFLECT"},
        lambda x: np.pad(x, [[2, 0], [0, 0], [1, 4]], "reflect"),
    ),
    ("GatherV2", [[[4, 0], [1, 1]], 2], {}, lambda x: x[:, :, [[4, 0], [1, 1]]]),
    ("GatherV2", [[4, 0, 1], 2], {"batch_dims": 1}, lambda x: x[[0, 1, 2], :, [4, 0, 1]]),
    ("GatherNd", [[[2, 3], [0, 1]]], {}, lambda x: x[[2, 0], [3, 1]]),
    ("MatrixDiagPart", [], {}, lambda x: x.diagonal(0, 1, 2)),
    ("Unpack", [], {"num": 4, "axis": 1}, lambda x: x.swapaxes(0, 1)),
]


@pytest.mark.parametrize("x", ARRAYS, ids=lambda x: x.dtype.name)
@pytest.mark.parametrize(("op", "inputs", "attrs", "want"), MOVES, ids=[move[0] for move in MOVES])
def test_moves_every_kind_of_element(x, op, inputs, attrs, want):
    for constants in (False, True):
        assert_array_equal(run_op(op, x, *inputs, constants=constants, **attrs), want(x))


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("Reshape", [[-1, 7]], {}, "no multiple of 7"),
        ("Reshape", [[-1, -1]], {}, "only one size may be -1"),
        ("Transpose", [[0, 1, 1]], {}, "not a permutation"),
        ("Tile", [np.int64([1, 1, 2**62])], {}, "overflows"),
        ("Slice", [[2, 0, 0], [2, 1, 1]], {}, "begin[0] = 2 is not in [0, 2)"),
        ("StridedSlice", [[-4], [0], [1]], {"shrink_axis_mask": 1}, "slice index -4 of dimension 0 out of bounds"),
        ("StridedSlice", [[0], [1], [0]], {}, "non-zero"),
        ("GatherV2", [[0, 4], 1], {}, "indices[1] = 4 is not in [0, 4)"),
        ("GatherNd", [[[0, 0], [1, -1]]], {}, "indices[1,1] = -1 does not index into shape [3,4,5]"),
        ("MirrorPad", [[[3, 0], [0, 0], [0, 0]]], {"mode": "REFLECT"}, "too much for an axis of size 3"),
        ("ReverseSequence", [np.int64([1, 5, 0])], {"seq_dim": 1}, "seq_lengths[1] = 5"),
    ],
)
def test_refuses_bad_arguments(op, inputs, attrs, message):
    for constants in (False, True):
        with raises(Code.INVALID_ARGUMENT, message):
            run_op(op, NUMBERS, *inputs, constants=constants, **attrs)


def test_infers_shapes_with_an_unknown_batch():
    g = Graph()
    x, anything = g.placeholder(np.float32, [None, 4, 6]), g.placeholder()
    assert g.op("Shape", x).shape == [3]
    assert g.op("Reshape", anything, [-1, 7]).shape == [-1, 7]
    assert g.op("EnsureShape", x, shape=[2, None, 6]).shape == [2, 4, 6]
    assert g.op("ConcatV2", [x, x], -1).shape == [-1, 4, 12]
    assert g.op("Split", 2, x, num_split=3)[2].shape == [-1, 4, 2]
    assert g.op("Tile", x, [2, 3, 1]).shape == [-1, 12, 6]
    assert g.op("StridedSlice", x, [0, -1], [0, 0], [1, 1], begin_mask=1, end_mask=1, shrink_axis_mask=2).shape == [
        -1,
        6,
    ]
    assert g.op("GatherV2", x, g.placeholder(np.int32, [5]), 1).shape == [-1, 5, 6]
    assert g.op("GatherV2", x, g.placeholder(np.int32, [None, 5]), 1, batch_dims=1).shape == [-1, 5, 6]
    assert g.op("OneHot", g.placeholder(np.int32, [None]), 3, 1.0, 0.0).shape == [-1, 3]
    assert g.op("Where", x).shape == [-1, 3]


def test_a_loop_counter_indexes_a_slice():
    def body(b, i, total):
        begin = b.op("Pack", [i, np.int32(1)])
        row = b.op("StridedSlice", NUMBERS, begin, [0, 3], [1, 1], shrink_axis_mask=1)
        return b.op("AddV2", i, 1), b.op("AddV2", total, row)

    g = Graph()
    count = g.placeholder(np.int32, [])
    start = g.op("Sub", 3, count), np.zeros((2, 5), np.int64)
    total = g.while_loop(lambda c, i, total: c.op("Less", i, 3), body, start)[1]
    assert_array_equal(Session(g).run(total, {count: 2}), NUMBERS[1:, 1:3].sum(0))
    with raises(Code.INVALID_ARGUMENT, "slice index -4"):
        Session(g).run(total, {count: 7})


def test_handles_have_shapes():
    g = Graph()
    handle = g.op("VarHandleOp", dtype=np.float32, shape=[2, 3], shared_name="v")
    items = g.op("TensorListFromTensor", NUMBERS, [4, 5])
    for x in (handle, items):
        assert [y.tolist() for y in Session(g).run([g.op(op, x) for op in ("Shape", "Size", "Rank")])] == [[], 1, 0]


def test_unique_compares_floats_by_value():
    values, ids = run_op("Unique", np.float32([0.0, np.nan, -0.0, np.nan, 2, 2]))
    assert_array_equal(values, [0, np.nan, np.nan, 2])
    assert ids.tolist() == [0, 1, 0, 2, 3, 3]


def test_stitching_undoes_partitioning():
    partitions = np.int32([1, 0, 1])
    parts = run_op("DynamicPartition", STRINGS, partitions, num_partitions=3)
    rows = run_op("DynamicPartition", np.int32([0, 1, 2]), partitions, num_partitions=3)
    assert [len(part) for part in parts] == [1, 2, 0]
    assert_array_equal(run_op("DynamicStitch", rows, parts), STRINGS)

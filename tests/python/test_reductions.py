"""Reductions, rankings, ranges, counts and segments against NumPy."""

import numpy as np
import pytest
from millrace_testing import Code, Graph, raises, run_op
from numpy.testing import assert_allclose, assert_array_equal

X = np.random.RandomState(1).uniform(0.5, 1.5, (3, 37, 5)).astype(np.float32)
REDUCTIONS = {"Sum": np.sum, "Mean": np.mean, "Prod": np.prod, "Max": np.max, "Min": np.min}


@pytest.mark.parametrize("axes", [(), (1,), (-1, 0)])
@pytest.mark.parametrize("op", REDUCTIONS)
def test_reduction(op, axes):
    assert_allclose(run_op(op, X, np.int32(axes), keep_dims=True), REDUCTIONS[op](X, axes, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize("axes", [[3], [1, -2]])
def test_bad_axes_fail(axes):
    with raises(Code.INVALID_ARGUMENT):
        run_op("Sum", X, axes)


def test_mean_of_small_integers_does_not_overflow():
    assert run_op("Mean", np.uint8([200, 250, 240]), 0) == 230


def test_shapes_are_inferred_without_a_batch_size():
    g = Graph()
    x = g.placeholder(np.float32, [None, 4, 6])
    assert g.op("Mean", x, [0]).shape == [4, 6]
    assert g.op("ArgMax", x, 1).shape == [-1, 6]
    assert [y.shape for y in g.op("TopKV2", x, 2)] == [[-1, 4, 2]] * 2


def test_arg_max_takes_the_first_and_passes_over_nan():
    x = np.float32([[1, 5, 5, 0], [np.nan, 2, 3, np.nan]])
    assert_array_equal(run_op("ArgMax", x, 1), [1, 2])
    assert_array_equal(run_op("ArgMin", x, -1), [3, 1])
    with raises(Code.INVALID_ARGUMENT, "empty"):
        run_op("ArgMax", np.zeros((2, 0), np.float32), 1)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.uint8, np.int64, np.bool_])
def test_arg_extremes_of_long_rows(dtype):
    x = np.random.default_rng(0).integers(-100, 100, (2, 3, 1001)).astype(dtype)
    x[0, 0], x[0, 1] = np.sort(x[0, 0]), 0
    if x.dtype.kind == "f":
        x[1, :, ::7] = np.nan
    assert_array_equal(run_op("ArgMax", x, 2), np.nanargmax(x, 2))
    assert_array_equal(run_op("ArgMin", x, 2), np.nanargmin(x, 2))


def test_running_reductions():
    assert_array_equal(run_op("Cumsum", [1, 2, 3], 0, exclusive=True, reverse=True), [5, 3, 0])
    assert_array_equal(run_op("Cumprod", [2, 3, 4], 0, exclusive=True), [1, 2, 6])
    assert_allclose(run_op("CumulativeLogsumexp", X * 300, 1), np.logaddexp.accumulate(X * 300, 1), rtol=1e-5)


def test_rankings():
    values, indices = run_op("TopKV2", X, 3)
    assert_array_equal(indices, np.argsort(-X)[..., :3])
    assert_array_equal(values, -np.sort(-X)[..., :3])
    assert_array_equal(run_op("NthElement", X, 1), np.sort(X)[..., 1])
    assert_array_equal(run_op("InTopKV2", np.float32([[1, 3, 3, 2]] * 3), [2, 3, 4], 1), [True, False, False])


@pytest.mark.parametrize("size", [1, 6, 77])
def test_searches(size):
    table, values = np.arange(size, dtype=np.float32) // 2, np.arange(-1, 41, 0.5, dtype=np.float32)
    assert_array_equal(run_op("LowerBound", table[None], values[None])[0], np.searchsorted(table, values))
    assert_array_equal(run_op("UpperBound", table[None], values[None])[0], np.searchsorted(table, values, "right"))
    assert_array_equal(run_op("Bucketize", values, boundaries=table), np.digitize(values, table))


def test_ranges():
    assert_array_equal(run_op("Range", 10, 0, -3), [10, 7, 4, 1])
    assert_array_equal(run_op("Range", -(2**31), 2**31 - 1, 2**31 - 1), [-(2**31), -1, 2**31 - 2])
    assert_array_equal(run_op("LinSpace", 1.0, 2.0, 5), [1, 1.25, 1.5, 1.75, 2])
    for delta in (0, -1):
        with raises(Code.INVALID_ARGUMENT):
            run_op("Range", 0, 5, delta)


def test_counts():
    assert_array_equal(run_op("Bincount", [1, 1, 2, 9], 3, [0.5, 1.0, 2.0, 4.0]), [0, 1.5, 2])
    assert_array_equal(run_op("DenseBincount", [[0, 0, 2], [1, 3, 1]], 2, np.int32([])), [[2, 0], [0, 2]])
    assert_array_equal(run_op("HistogramFixedWidth", [-1.0, 0.0, 1.5, 2.0, 15.0], [0.0, 3.0], 3), [2, 1, 2])
    with raises(Code.INVALID_ARGUMENT, "negative"):
        run_op("Bincount", [-1], 3, np.int32([]))


@pytest.mark.parametrize(
    ("op", "want"),
    [("Sum", [-5, 0, 4]), ("Mean", [-2.5, 0, 4]), ("Prod", [6, 1, 4]), ("Max", [-2, 0, 4]), ("Min", [-3, 0, 4])],
)
def test_sorted_segments(op, want):
    assert_array_equal(run_op(f"Segment{op}", [-2.0, -3.0, 4.0], [0, 0, 2]), want)
    with raises(Code.INVALID_ARGUMENT, "sorted"):
        run_op(f"Segment{op}", [1.0, 2.0, 3.0], [0, 2, 1])


def test_unsorted_segments_drop_negative_ids():
    assert_array_equal(run_op("UnsortedSegmentMax", [1, 7, 3], [1, -1, 1], 2), [-(2**31), 3])
    with raises(Code.INVALID_ARGUMENT, "out of range"):
        run_op("UnsortedSegmentSum", [1, 7], [0, 2], 2)


def test_sparse_segments_and_their_gradients():
    indices, ids = [2, 0, 2], [0, 0, 2]
    assert_array_equal(run_op("SparseSegmentMean", [2.0, 5.0, 8.0], indices, ids), [5, 0, 8])
    assert_array_equal(run_op("SparseSegmentMeanGrad", [2.0, 5.0, 8.0], indices, ids, 4), [1, 0, 9, 0])
    assert_array_equal(run_op("SparseSegmentMeanGradV2", [2.0, 5.0, 8.0], indices, ids, 4), [[1, 9], [0, 2]])
    with raises(Code.INVALID_ARGUMENT, "is not in [0, 2)"):
        run_op("SparseSegmentSum", [2.0, 5.0], indices, ids)

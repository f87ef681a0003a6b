"""Reductions, rankings, ranges, counts and segments."""

import numpy as np
from cases import COMPLEXES, FLOATS, INDICES, NUMBERS, REALS, WIDE_FLOATS, call, convert, generator

# The reference adds up 16-bit floats in 16 bits here and there, so long sums of them say little.
SUMMABLE = [*WIDE_FLOATS, *INDICES]


def some_axes(r, rank):
    axes = [axis - r.pick(0, rank) for axis in r.permutation(rank)[: r.randint(rank + 1)]]
    return np.array([*axes, r.randint(-5, 5)] if r.flip(0.05) else axes, r.pick(*INDICES))


def an_axis(r, rank):
    return r.pick(*INDICES)(r.randint(-rank, rank + r.flip(0.1)))


@generator
def reductions(r):
    op, shape = r.pick("Sum", "Mean", "Prod", "Max", "Min", "All", "Any", "EuclideanNorm"), r.shape(most=300)
    if op in ("All", "Any"):
        x = (r.uniform(size=shape) < 0.02) ^ (op == "All")
    elif op in ("Max", "Min"):
        x = r.array(shape, r.pick(*REALS), -100, 100)
    elif op == "Prod":
        x = r.array(shape, r.pick(*SUMMABLE), 0.99, 1.01)
    else:
        x = r.array(shape, r.pick(*SUMMABLE, *COMPLEXES), -1, 4)
    return call(op, x, some_axes(r, len(shape)), keep_dims=r.flip())


@generator
def short_reductions_of_every_dtype(r):
    x = r.array(r.shape((1, 2), most=3, least=1), r.pick(*NUMBERS), -100, 100)
    return r.pick(
        call(r.pick("Sum", "Mean"), x, some_axes(r, x.ndim)), call("L2Loss", r.array(x.shape, r.pick(*FLOATS)))
    )


@generator
def extremes(r):
    x = r.array(r.shape((1, 4), most=300), r.pick(*REALS, bool))
    if x.dtype in WIDE_FLOATS and r.flip():
        x = r.sprinkled(x)
    return call(r.pick("ArgMax", "ArgMin"), x, an_axis(r, x.ndim), output_type=r.pick(*INDICES))


@generator
def running_reductions(r):
    op, shape = r.pick("Cumsum", "Cumprod", "CumulativeLogsumexp"), r.shape((1, 4), most=200)
    if op == "CumulativeLogsumexp":
        x = r.sprinkled(r.array(shape, r.pick(*WIDE_FLOATS), -200, 200), [-np.inf])
    else:
        x = r.array(shape, r.pick(*SUMMABLE, np.uint8), *((0.9, 1.1) if op == "Cumprod" else (-1, 4)))
    return call(op, x, an_axis(r, x.ndim), exclusive=r.flip(), reverse=r.flip())


@generator
def rankings(r):
    x = r.array(r.shape((1, 3), most=500), r.pick(*REALS), -100, 100)
    k = np.int32(r.randint(-r.flip(0.1), x.shape[-1] + 1 + r.flip(0.1)))
    rows, classes = r.shape(2, least=1)
    predictions, targets = r.array([rows, classes]).round(), r.randint(-1, classes + 1, rows).astype(r.pick(*INDICES))
    return r.pick(
        call("TopKV2", x, k),
        call("NthElement", x, k, reverse=r.flip()),
        call("InTopK", r.pick(predictions, r.sprinkled(predictions)), targets, k=r.randint(5)),
        call("InTopKV2", predictions, targets, targets.dtype.type(r.randint(5))),
    )


@generator
def searches(r):
    dtype, rows = r.pick(*SUMMABLE), r.size(4)
    boundaries = np.sort(r.array([r.size(100)], np.float32, -20, 20).round()).tolist()
    table, values = (r.array([rows, r.size(200, least=1)], dtype, -20, 20).round() for _ in range(2))
    return r.pick(
        call(r.pick("LowerBound", "UpperBound"), np.sort(table), values, out_type=r.pick(*INDICES)),
        call("Bucketize", r.array(r.shape(), dtype, -25, 25).round(), boundaries=boundaries),
    )


@generator
def ranges(r):
    dtype = r.pick(*SUMMABLE)
    start, limit, delta = (convert(r.randint(-300, 300) / r.pick(1, 10), dtype) for _ in range(3))
    return r.pick(
        call("Range", start, limit, convert(r.pick(1, -1, 3, 0.1, -0.3, delta), dtype)),
        call("LinSpace", *r.array([2], r.pick(*WIDE_FLOATS)), r.pick(*INDICES)(r.size(500))),
    )


@generator
def counts(r):
    index, dtype, size = r.pick(*INDICES), r.pick(*SUMMABLE), r.size()
    values = r.array(r.shape((1, 2), most=200, least=1), index, -r.flip(0.1), 80)
    weights = r.array(r.pick(values.shape, [0]), dtype)
    return r.pick(
        call("Bincount", values.astype(np.int32), np.int32(size), weights),
        call("DenseBincount", values, index(size), weights, binary_output=weights.size == 0 and r.flip()),
        call("HistogramFixedWidth", r.array(r.shape(), dtype, -9, 9), np.sort(r.array([2], dtype)), np.int32(size)),
    )


def sorted_ids(r, count, segments):
    ids = r.randint(-r.flip(0.05), segments, count).astype(r.pick(*INDICES))
    return np.sort(ids) if r.flip(0.95) else ids


@generator
def segments(r):
    kind, count = r.pick("Sum", "Prod", "Max", "Min", "Mean"), r.size(least=1)
    data = r.array(r.shape((1, 3)), r.pick(*SUMMABLE), *((0.9, 1.1) if kind == "Prod" else (-4, 4)))
    if kind == "Mean" or r.flip():
        return call(f"Segment{kind}", data, sorted_ids(r, len(data), count))
    ids = r.array(data.shape[: r.pick(0, 1, 1, 2)], r.pick(*INDICES), -1, count - r.flip(0.9))
    return call(f"UnsortedSegment{kind}", data, ids, r.pick(*INDICES)(count))


@generator
def sparse_segments(r):
    op, count, taken = f"SparseSegment{r.pick('Sum', 'Mean', 'SqrtN')}", r.size(least=1), r.size(200, least=1)
    data = r.array(r.shape((1, 3), least=1), r.pick(*WIDE_FLOATS))
    indices, ids = r.array([taken], r.pick(*INDICES), 0, len(data) - r.flip(0.95)), sorted_ids(r, taken, count)
    gradient = r.array([count, *data.shape[1:]], data.dtype)
    return r.pick(
        call(op, data, indices, ids),
        call(f"{op}WithNumSegments", data, indices, ids, np.int32(count - r.flip(0.1))),
        call(op + r.pick("Grad", "GradV2"), gradient, indices, np.sort(ids), np.int32(len(data))),
    )

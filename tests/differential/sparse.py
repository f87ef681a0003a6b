"""Sparse and ragged tensors, sets, crosses, and labelled sequences."""

import numpy as np
from cases import INDICES, WIDE_FLOATS, call, generator, steps
from millrace_testing import VARIANT, Session
from text import splits_of

SUMMABLE = [np.float32, np.float64, np.int32, np.int64, np.int8, np.complex64]


def dims(r, rank=(1, 3)):
    return r.shape(rank, most=4 if r.seed_number < 30 else 25, least=1, elements=4000)


def sparse(r, shape, dtype=np.float32, shuffled=False, low=-4, high=4):
    indices = np.argwhere(r.uniform(size=shape) < r.pick(0.2, 0.7)).astype(np.int64)
    values = r.array([len(indices)], dtype, low, high)
    return np.ascontiguousarray(r.permutation(indices) if shuffled else indices), values, np.int64(shape)


@generator(recorded=20)
def layouts(r):
    shape, dtype = dims(r), r.pick(np.float32, np.int64, bytes)
    x, mixed, axis = sparse(r, shape, dtype), sparse(r, shape, dtype, True), r.randint(len(shape))
    other = sparse(r, [*shape[:axis], r.size(4, 1), *shape[axis + 1 :]], dtype)
    filler, some = r.array([], dtype), r.pick(x, mixed)
    return r.pick(
        call("SparseToDense", some[0], some[2], r.pick(some[1], filler), filler, validate_indices=r.flip()),
        call("SparseReshape", mixed[0], mixed[2], np.int64(r.pick([-1], shape[::-1], [2, -1]))),
        call("SparseReorder", *mixed),
        call("SparseSlice", *some, *r.array([2, len(shape)], np.int64, 0, 4)),
        call("SparseSplit", np.int64(axis), *some, num_split=r.randint(1, 4)),
        call("SparseConcat", *map(list, zip(x, other, strict=True)), concat_dim=axis - r.pick(0, len(shape))),
        call("SparseFillEmptyRows", *some, filler),
        call("RaggedFillEmptyRows", x[0][:, 0].copy(), x[1], x[2][0], filler),
        call("SparseFillEmptyRowsGrad", r.permutation(9)[: r.size(9)], r.array([9])),
    )


@generator(recorded=24)
def arithmetic(r):
    shape, dtype = dims(r), r.pick(*SUMMABLE)
    a, b, real = sparse(r, shape, dtype), sparse(r, shape, dtype), sparse(r, shape, r.pick(np.float32, np.int32))
    axes = np.int32(r.permutation(len(shape))[: r.randint(1, len(shape) + 1)] - r.pick(0, len(shape)))
    dense = r.array([r.pick(x, 1) for x in shape][r.randint(len(shape)) :], dtype, 1, 4)
    matrix, adjoints = sparse(r, dims(r, 2), r.pick(*SUMMABLE[:3], np.complex64), True), (r.flip(), r.flip())
    factor = r.array([matrix[2][0 if adjoints[0] else 1], r.size(20, 1)][:: -1 if adjoints[1] else 1], matrix[1].dtype)
    form, extreme = r.pick("", "Sparse"), r.pick("SparseSparseMaximum", "SparseSparseMinimum")
    return r.pick(
        call(f"SparseReduceSum{form}", *sparse(r, shape, dtype, True), axes, keep_dims=r.flip()),
        call(f"SparseReduceMax{form}", *real, axes, keep_dims=r.flip()),
        call("SparseAdd", *a, *b, np.abs(r.array([], dtype, 0, 2))),
        call("SparseAddGrad", real[1], a[0], b[0], real[0]),
        call(extreme, *real, *sparse(r, shape, real[1].dtype)),
        call("SparseDenseCwise" + r.pick("Add", "Mul", "Div"), *a, dense),
        call("SparseTensorDenseAdd", *a, r.array(shape, dtype)),
        call("SparseTensorDenseMatMul", *matrix, factor, adjoint_a=adjoints[0], adjoint_b=adjoints[1]),
        call("SparseSoftmax", *sparse(r, dims(r, (2, 3)), r.pick(*WIDE_FLOATS), r.flip())),
    )


@generator(recorded=14)
def sets_and_counts(r):
    outer, dtype = dims(r, (1, 2)), r.pick(np.int32, np.uint8, np.int64, bytes)
    a, b, (c, d) = (
        *(sparse(r, [*outer, 4], dtype) for _ in "ab"),
        (r.array([*outer, r.size(4, 1)], dtype) for _ in "cd"),
    )
    operation = {"set_operation": r.pick("a-b", "b-a", "union", "intersection")}
    ids = sparse(r, dims(r, (1, 2)), np.int32, low=0, high=6)
    weights = r.array([r.pick(0, len(ids[1]))], r.pick(np.float32, np.int64))
    binary = {"binary_output": weights.size == 0 and r.flip()}
    return r.pick(
        call("DenseToDenseSetOperation", c, d, **operation),
        call("DenseToSparseSetOperation", c, *b, **operation),
        call("SparseToSparseSetOperation", *a, *b, **operation),
        call("SetSize", *a),
        call("SparseBincount", *ids, np.int32(5), weights, **binary),
        call("RaggedBincount", splits_of(r, len(ids[1])), ids[1], np.int32(5), weights, **binary),
    )


@generator(recorded=16)
def crosses(r):
    batch, hashed, strong = r.size(4, 1), r.flip(), r.flip()
    columns = [sparse(r, [batch, 3], r.pick(bytes, np.int64)) for _ in range(r.randint(1, 3))]
    lists, dense = [*map(list, zip(*columns, strict=True))], [r.array([batch, 2], r.pick(bytes, np.int64))]
    # The reference crashes on a strong hash of dense integers.
    strong = strong and dense[0].dtype == object
    dtype, buckets = np.int64 if hashed else bytes, r.pick(0, 1000)
    attrs = {"hashed_output": hashed, "num_buckets": buckets, "hash_key": 956888297470}
    ragged = [r.array([2 * batch], r.pick(bytes, np.int64))], [np.arange(batch + 1) * 2]
    order = {"input_order": "".join(r.permutation([*"RD", *"S" * len(columns)])), "out_row_splits_type": np.int32}
    return r.pick(
        call("SparseCross", *lists, dense, out_type=dtype, internal_type=np.int64, **attrs),
        call("SparseCrossV2", *lists, dense, b"+"),
        call("SparseCrossHashed", *lists, dense, np.int64(buckets), np.bool_(strong), np.int64([137, 173])),
        call("RaggedCross", *ragged, *lists, dense, out_values_type=dtype, **attrs, **order),
    )


def ragged(r):
    values, splits, dtype = r.array([r.size(8), *r.pick([], [2])], r.pick(np.float32, bytes)), [], r.pick(*INDICES)
    for _ in range(r.randint(1, 4)):
        splits.insert(0, splits_of(r, len(splits[0]) - 1 if splits else len(values), dtype))
    return splits, values


@generator(recorded=16)
def ragged_layouts(r):
    splits, values = ragged(r)
    rows = r.array(r.shape((0, 2), most=3), np.int32, 0, len(splits[0]) - 2)
    sizes = [r.pick(-1, r.randint(5)) for _ in range(len(splits) + 1)] + [-1] * (values.ndim - 1)
    padding = r.pick(np.int64(-1), np.int64(sizes)), values, r.array(r.pick([], values.shape[1:]), values.dtype)
    ids = [np.repeat(np.arange(len(x) - 1, dtype=x.dtype), np.diff(x)) for x in splits]
    by_ids = [splits[0].dtype.type(len(splits[0]) - 1), *ids], ["FIRST_DIM_SIZE"] + ["VALUE_ROWIDS"] * len(ids)
    partitions, kinds = r.pick((splits, ["ROW_SPLITS"] * len(splits)), by_ids)
    dtype = r.pick(*INDICES, *WIDE_FLOATS)
    return r.pick(
        call("RaggedGather", splits, values, rows, OUTPUT_RAGGED_RANK=len(splits) + rows.ndim - 1),
        call("RaggedTensorToSparse", splits, values),
        call("RaggedTensorToTensor", *padding, partitions, row_partition_types=kinds),
        call("RaggedRange", r.array([3], dtype), r.array(r.pick([], [3]), dtype), np.array(r.pick(-2, 1, 0.7), dtype)),
    )


@generator(recorded=8)
def round_trips(r):
    (splits, values), x, batched = ragged(r), sparse(r, dims(r, (2, 3)), r.pick(np.float32, bytes)), r.flip()
    op, packing = r.pick("SerializeSparse", "SerializeManySparse"), r.pick(bytes, VARIANT)

    def run(g):
        variants = g.op("RaggedTensorToVariant", splits, values, batched_input=batched)
        ranks = {"input_ragged_rank": len(splits) - batched, "output_ragged_rank": len(splits)}
        rebuilt = g.op("RaggedTensorFromVariant", variants, Tvalues=values.dtype, Tsplits=splits[0].dtype, **ranks)
        return Session(g).run(rebuilt + g.op("DeserializeSparse", g.op(op, *x, out_type=packing), dtype=x[1].dtype))

    return steps(f"{op}({packing}, {batched=})", run)


@generator(recorded=20)
def sequences(r):
    time, batch, classes = r.size(5 if r.seed_number < 30 else 30, 2), r.size(3, 1), r.randint(3, 6)
    logits, lengths = r.array([time, batch, classes], r.pick(*WIDE_FLOATS)), r.array([batch], np.int32, 1, time)
    places, width = np.int64([[i, j] for i in range(batch) for j in range(r.randint(1, 4))]), r.pick(10, 100)
    labels = places, r.array([len(places)], np.int32, 0, classes - 2)
    # Where a narrow beam loses a prefix, the reference sometimes does not extend it in that step, and Millrace does.
    width = width if time < 5 else 1000
    flags = ["preprocess_collapse_repeated", "ctc_merge_repeated", "ignore_longer_outputs_than_inputs"]
    pair, dtype = dims(r, (2, 3)), r.pick(np.int32, bytes)
    return r.pick(
        call("CTCGreedyDecoder", logits, lengths, merge_repeated=r.flip(), blank_index=r.pick(-1, 0, 1)),
        call("CTCBeamSearchDecoder", logits, lengths, beam_width=width, top_paths=2, merge_repeated=r.flip()).within(
            1e-6
        ),
        call("CTCLoss", logits, *labels, lengths, **{flag: r.flip() for flag in flags}).within(1e-3),
        call("EditDistance", *sparse(r, pair, dtype), *sparse(r, pair, dtype), normalize=r.flip()),
    )

"""Shapes, data movement and indexing."""

import numpy as np
from cases import COMPLEXES, INDICES, NUMBERS, REALS, WIDE_FLOATS, call, generator, steps
from millrace_testing import Session
from training import updating

ANY = [*NUMBERS, bool, bytes]
SUMMABLE = [*WIDE_FLOATS, *INDICES, *COMPLEXES]


def tensor(r, rank=None, dtypes=ANY, **sizes):
    return r.array(r.shape(rank, **sizes), r.pick(*dtypes))


def axis_of(r, rank):
    """Seldom out of range."""
    return r.randint(-rank, rank) if rank > 0 and r.flip(0.96) else rank


def spoiled(r, numbers, dtype=np.int32):
    """Seldom, one of them is a little off."""
    array = np.array(numbers, dtype)
    if array.size and r.flip(0.08):
        array.flat[r.randint(array.size)] += r.pick(-1, 1, 2)
    return array


def fed_or_constant(r, op, *inputs, **attrs):
    return call(op, *inputs, constants=r.flip(0.25), **attrs)


@generator(recorded=18, largest=3)
def shapes(r):
    x, index = tensor(r, most=6), r.pick(*INDICES)
    sizes = [r.pick(size, size, -1) for size in r.permutation([*x.shape, 1])]
    wider = [r.size(4), *(r.size(4) if size == 1 else size for size in x.shape)]
    other = [r.pick(size, 1) for size in wider[r.randint(2) :]]
    return r.pick(
        call(r.pick("Shape", "Size"), x, out_type=index),
        call(r.pick("Rank", "ZerosLike"), x),
        call("OnesLike", tensor(r, dtypes=[*NUMBERS, bool])),
        call("ShapeN", [x, x.ravel()]),
        call("Reshape", x, spoiled(r, sizes, index)),
        call("ExpandDims", x, index(axis_of(r, x.ndim + 1))),
        call("Squeeze", x, squeeze_dims=[i - x.ndim * r.flip() for i, n in enumerate(x.shape) if n < 3 and r.flip()]),
        call("EnsureShape", x, shape=[r.pick(size, size, None, 2) for size in x.shape]),
        call("BroadcastTo", x, spoiled(r, wider, index)),
        call(r.pick("BroadcastArgs", "BroadcastGradientArgs"), np.array(x.shape, index), spoiled(r, other, index)),
        call("Fill", spoiled(r, x.shape, index), tensor(r, 0)),
        call("Empty", np.int32(x.shape), dtype=np.float32, init=True),
        call("ConcatOffset", np.int32(axis_of(r, x.ndim)), [np.int32(x.shape), spoiled(r, x.shape), np.int32(x.shape)]),
    )


@generator(recorded=9, largest=3)
def index_arithmetic(r):
    index, dims, labels = r.pick(*INDICES), r.shape((1, 4), least=1), tensor(r, (0, 3), [*INDICES, np.uint8], most=9)
    on, off = r.array([2], r.pick(*ANY)).reshape(2, 1)
    flat = r.array(r.shape((0, 1), least=1), index, 0, np.prod(dims) - r.flip(0.9))
    wide = r.array([*r.shape((0, 2)), r.pick(2, 4, 8)], r.pick(np.uint8, np.int16, np.int32, np.int64))
    return r.pick(
        call("InvertPermutation", spoiled(r, r.permutation(r.size(500)), index)),
        call("UnravelIndex", flat, np.array(dims, index)),
        call(
            "OneHot", labels, np.int32(r.size()), on.reshape(()), off.reshape(()), axis=r.randint(-1, labels.ndim + 1)
        ),
        call("Bitcast", wide, type=r.pick(np.int8, np.uint16, np.uint32, np.int64)),
    )


@generator(recorded=12, largest=3)
def joins(r):
    x = tensor(r, (1, 4), most=20)
    axis, count = r.randint(-x.ndim, x.ndim), r.randint(2, 5)
    cuts = np.sort(r.randint(0, x.shape[axis] + 1, count - 1))
    parts = np.split(x, cuts, axis)
    sizes = [r.pick(part.shape[axis], part.shape[axis], -1) for part in parts]
    return r.pick(
        fed_or_constant(r, "ConcatV2", parts, np.int32(axis)),
        call("Concat", np.int32(axis_of(r, x.ndim)), parts),
        call("Pack", [r.array(x.shape, x.dtype) for _ in range(count - 1)], axis=axis_of(r, x.ndim + 1)),
        call("Unpack", x, num=max(x.shape[axis], 1), axis=axis),
        call("Split", np.int32(axis), x, num_split=count - 1),
        call("SplitV", x, spoiled(r, sizes, r.pick(*INDICES)), np.int32(axis), num_split=count),
        call(
            "Tile",
            r.array(x.shape, r.pick(*SUMMABLE, bool, bytes)),
            spoiled(r, [r.size(3) for _ in x.shape], r.pick(*INDICES)),
        ),
    )


@generator(recorded=12, largest=3)
def reorders(r):
    x, index = tensor(r, (1, 5), most=r.pick(6, 70, 300), least=1), r.pick(*INDICES)
    axes = r.permutation(x.ndim)
    some = axes[: r.randint(x.ndim + 1)] - x.ndim * r.flip()
    batch, time = axes[0], axes[-1]
    lengths = spoiled(r, r.randint(0, x.shape[time] + 1, x.shape[batch]), index)
    rolled = r.randint(-x.ndim, x.ndim, r.randint(1, 4)).astype(index)
    return r.pick(
        call(r.pick("Transpose", "ConjugateTranspose"), x, axes.astype(index)),
        call("ReverseV2", x, spoiled(r, some, index)),
        call("Reverse", x, r.array([x.ndim], bool)),
        call("ReverseSequence", x, lengths, seq_dim=time, batch_dim=batch),
        fed_or_constant(r, "Roll", x, r.array(rolled.shape, index, -99, 99), rolled),
    )


@generator(recorded=6, largest=3)
def slices(r):
    x, index = tensor(r), r.pick(*INDICES)
    begin = [r.randint(size + 1) // r.pick(1, 4) for size in x.shape]
    sizes = [r.pick(-1, size - start, r.randint(size - start + 1)) for size, start in zip(x.shape, begin, strict=True)]
    return fed_or_constant(r, "Slice", x, spoiled(r, begin, index), spoiled(r, sizes, index))


def subscripts(r, dims):
    """Returns begin, end and strides, the masks, and the shape of the slice where there is one."""
    count, reach, index = r.randint(1, len(dims) + 2), r.pick(1, 2, max(dims, default=0) + 2), r.pick(*INDICES)
    begin, end = r.randint(-reach, reach, count), r.randint(-2 * reach, 2 * reach, count)
    strides, masks, key = np.ones(count, index), {}, []
    for i in range(count):
        kind = r.pick("range", "range", "range", "shrink_axis", "new_axis", "range" if ... in key else "ellipsis")
        is_open = [kind == "range" and r.flip(0.6) for _ in range(2)]
        for name in [kind] * (kind != "range") + ["begin"] * is_open[0] + ["end"] * is_open[1]:
            masks[f"{name}_mask"] = masks.get(f"{name}_mask", 0) | 1 << i
        strides[i] = r.pick(1, 1, -1, 2, -3) if kind == "range" else 1
        span = slice(None if is_open[0] else begin[i], None if is_open[1] else end[i], strides[i])
        key.append({"range": span, "shrink_axis": begin[i], "new_axis": None, "ellipsis": ...}[kind])
    try:
        shape = np.empty(dims)[tuple(key)].shape
    except IndexError:
        shape = dims
    return [begin.astype(index), end.astype(index), strides], masks, shape


@generator(recorded=18, largest=3)
def strided_slices(r):
    x = tensor(r, (1, 5), most=30)
    bounds, masks, shape = subscripts(r, x.shape)
    value = r.array(shape[r.pick(0, 0, 1) :], x.dtype)
    is_ref = r.flip()
    return r.pick(
        fed_or_constant(r, "StridedSlice", x, *bounds, **masks),
        fed_or_constant(r, "StridedSlice", x, *bounds, **masks),
        call("StridedSliceGrad", np.array(x.shape, bounds[0].dtype), *bounds, r.array(shape), **masks),
        call("TensorStridedSliceUpdate", x, *bounds, value, **masks),
        updating(
            "StridedSliceAssign" if is_ref else "ResourceStridedSliceAssign", is_ref, [x], [*bounds, value], masks
        ),
    )


@generator(recorded=9, largest=3)
def slices_with_one_fed_start(r):
    x = tensor(r, (1, 4), most=30, least=1)
    (begin, end, strides), masks, shape = subscripts(r, x.shape)
    fed, dy = r.randint(len(begin)), r.array(shape)

    def run(g):
        start = g.placeholder(begin.dtype, [])
        bounds = g.op("Pack", [start if i == fed else b for i, b in enumerate(begin)]), end, strides
        gradient = g.op("StridedSliceGrad", np.array(x.shape, begin.dtype), *bounds, dy, **masks)
        return Session(g).run([g.op("StridedSlice", x, *bounds, **masks), gradient], {start: begin[fed]})

    return steps(f"StridedSlice({x.shape}, {begin}, {end}, {strides}, {masks}, fed={fed})", run)


@generator(recorded=12, largest=3)
def pads(r):
    x, mode = tensor(r, (0, 5), most=20, least=1, elements=2000), r.pick("REFLECT", "SYMMETRIC")
    margins = np.array([r.randint(0, size, 2) * r.flip() for size in x.shape], r.pick(*INDICES)).reshape(-1, 2)
    padded = r.array(margins.sum(1) + np.int64(x.shape), r.pick(*WIDE_FLOATS))
    return r.pick(
        call("Pad", x, spoiled(r, margins)),
        call("PadV2", x, margins, r.array([], x.dtype)),
        call("MirrorPad", x, spoiled(r, margins), mode=mode),
        call("MirrorPadGrad", padded, margins, mode=mode),
    )


@generator(recorded=12, largest=3)
def blocks(r):
    dtype, block, side = r.pick(*REALS), r.randint(1, 4, r.randint(1, 4)), r.randint(2, 4)
    counts, inner, margins = (
        np.add(r.shape(len(block), 5, least=1), 1),
        r.shape((0, 2), 9),
        r.randint(0, 2, (len(block), 2)),
    )
    n, h, w, c = r.shape(4, 9)
    batched = r.array([n * block.prod(), *counts, *inner], dtype)
    space = r.array([n, *(counts * block - margins.sum(1)), *inner], dtype)
    return r.pick(
        call("SpaceToBatchND", space, np.int32(block), spoiled(r, margins), constants=True),
        call("BatchToSpaceND", batched, block, spoiled(r, margins), constants=True),
        call(
            "SpaceToBatch", r.array([n, h * side, w * side, c], dtype), np.int32([[1, 1], [0, side]]), block_size=side
        ),
        call("BatchToSpace", r.array([n * side * side, h, w, c], dtype), np.int32([[1, 0], [0, 2]]), block_size=side),
        call("SpaceToDepth", r.array(spoiled(r, [n, h * side, w * side + side, c + 1]), dtype), block_size=side),
        call("DepthToSpace", r.array([n, h, w, c * side * side], dtype), block_size=side),
    )


@generator(recorded=18, largest=3)
def diagonals(r):
    x = tensor(r, (2, 4), [*SUMMABLE, bool], most=20, least=1)
    rows, columns = x.shape[-2:]
    low, high = np.sort(r.randint(1 - rows, columns, 2))
    longest, fill = min(rows + min(high, 0), columns - max(low, 0)), r.array([], x.dtype)
    packed = r.array([*x.shape[:-2], *[high - low + 1] * (int(low < high)), longest], x.dtype)
    k = np.int32([low, high]) if low < high or r.flip() else np.int32(low)
    align = "_".join(r.pick("LEFT", "RIGHT") for _ in range(2))
    sizes = [np.int32(r.pick(size, size, -1, size + 1)) for size in (rows, columns)]
    reach = np.int64([r.randint(-1, size + 1) for size in (rows, columns)])
    half = r.shape((1, 2), 6)
    return r.pick(
        call("MatrixDiagV3", packed, k, *sizes, fill, align=align),
        call("MatrixDiagPartV3", x, k, fill, align=align),
        call("MatrixSetDiagV3", x, packed, k, align=align),
        r.pick(call("MatrixDiagV2", packed, k, *sizes, fill), call("MatrixSetDiagV2", x, packed, k)),
        r.pick(call("MatrixDiag", packed), call("MatrixDiagPart", x), call("MatrixSetDiag", x, x[..., 0])),
        call("MatrixBandPart", x, *spoiled(r, reach, np.int64)),
        r.pick(call("Diag", r.array(half)), call("DiagPart", r.array(half + half))),
    )


def coordinates(r, dims):
    """Indices into the first axes of `dims`, and the shape of what they name."""
    depth, outer = r.randint(1, len(dims) + 1), r.shape((1, 2), 12)
    return spoiled(r, r.randint(0, dims[:depth], [*outer, depth]), r.pick(*INDICES)), [*outer, *dims[depth:]]


@generator(recorded=15, largest=3)
def gathers(r):
    x = tensor(r, (1, 4), least=1, elements=3000)
    axis = r.randint(x.ndim)
    batch = r.randint(axis + 1)
    indices = spoiled(r, r.randint(0, x.shape[axis], [*x.shape[:batch], *r.shape((0, 2), 12)]), r.pick(*INDICES))

    def from_variable(g):
        handle, session = g.op("VarHandleOp", dtype=x.dtype, shape=x.shape, shared_name="v"), Session(g)
        session.run(targets=[g.op("AssignVariableOp", handle, x)])
        rows = np.minimum(indices.clip(0), x.shape[batch] - 1)
        taken = g.op("ResourceGather", handle, rows, dtype=x.dtype, batch_dims=batch)
        return session.run([taken, g.op("ResourceGatherNd", handle, np.int32([[0]]), dtype=x.dtype)])

    return r.pick(
        fed_or_constant(r, "GatherV2", x, indices, np.int32(axis - x.ndim * r.flip()), batch_dims=batch),
        call("Gather", x, spoiled(r, r.randint(0, len(x), r.shape((0, 2), 12)))),
        call("GatherNd", x, coordinates(r, x.shape)[0], bad_indices_policy=r.pick("", "IGNORE")),
        steps(f"ResourceGather({x.dtype}{x.shape}, {indices.shape}, {batch})", from_variable),
    )


@generator(recorded=18, largest=3)
def scatters(r):
    kind, is_ref = r.pick("Update", "Add", "Sub", "Min", "Max"), r.flip()
    x = tensor(r, (1, 4), [*WIDE_FLOATS, *INDICES], least=1, elements=3000)
    indices, shape = coordinates(r, x.shape)
    updates, rows = r.array(shape, x.dtype), r.array([r.size(9)], np.int32, -99, 99)
    policy = {"bad_indices_policy": r.pick("", "IGNORE")}
    return r.pick(
        call(f"TensorScatter{kind}", x, indices, updates, **policy),
        call("ScatterNd", indices, updates, np.array(x.shape, indices.dtype), **policy),
        updating(f"{'' if is_ref else 'Resource'}ScatterNd{kind}", is_ref, [x], [indices, updates], {}),
        call(r.pick("InplaceUpdate", "InplaceAdd", "InplaceSub"), x, rows, r.array([len(rows), *x.shape[1:]], x.dtype)),
    )


@generator(recorded=18, largest=3)
def selections(r):
    x, index = tensor(r, (1, 3), most=r.pick(5, 2000)), r.pick(*INDICES)
    flat = r.sprinkled(x.ravel().round()) if x.dtype in WIDE_FLOATS else x.ravel()
    bits = r.array(r.shape((1, 3), 9, least=1), r.pick(*INDICES, bytes), 0, 1)
    partitions = spoiled(r, r.randint(0, 3, x.shape[: r.randint(x.ndim + 1)]))
    rows = np.split(r.permutation(len(x)).astype(np.int32), [len(x) // 3])
    return r.pick(
        call(
            "Where", r.array(r.shape((1, 4)), r.pick(bool, np.int32, np.uint8), -1, 1).astype(r.pick(bool, *SUMMABLE))
        ),
        call(r.pick("Unique", "UniqueWithCounts"), flat, out_idx=index),
        call(r.pick("UniqueV2", "UniqueWithCountsV2"), bits, np.int64([axis_of(r, bits.ndim)]), out_idx=index),
        call("ListDiff", flat, flat[::7], out_idx=index),
        call("DynamicPartition", x, partitions, num_partitions=3),
        fed_or_constant(r, r.pick("DynamicStitch", "ParallelDynamicStitch"), rows, np.split(x, [len(x) // 3])),
    )

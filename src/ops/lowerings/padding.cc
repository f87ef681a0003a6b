// Ops that pad, and ops that trade blocks of space for batch or depth.

#include "ops/lowerings/padding.h"

#include "ops/lowerings/windows.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

struct Margins {
  Dims low, high;
};

Margins KnownMargins(const OpContext& op, InputName input, int64_t axes) {
  const Value table = op.Input(input, 2);
  Require(table.dims() == Dims{axes, 2}, "{} must have shape [{},2], got {}", op.NameOf(input), axes,
          table.dims());
  Margins margins;
  const Dims amounts = op.KnownInts(input);
  for (size_t i = 0; i < amounts.size(); ++i) {
    Require(amounts[i] >= 0, "{} must not be negative, got {}", op.NameOf(input), amounts[i]);
    (i % 2 == 0 ? margins.low : margins.high).push_back(amounts[i]);
  }
  return margins;
}

Value PadOp(OpContext& op) {
  const Value x = op.Input("input");
  const Value fill = op.num_inputs() > 2 ? op.Input("constant_values", 0) : op.builder().Zeros(x.dtype(), {});
  const Margins margins = KnownMargins(op, "paddings", x.rank());
  return Pad(x, fill, margins.low, margins.high);
}

// How many elements at each edge of an axis of `size` are left out of the mirror image.
int64_t MirrorOffset(const OpContext& op, int64_t size, int64_t low, int64_t high) {
  const std::string& mode = op.attr("mode").String();
  const int64_t offset = mode == "REFLECT" ? 1 : 0;
  Require(std::max(low, high) <= size - offset || (low == 0 && high == 0),
          "{} padding of {} and {} is too much for an axis of size {}", mode, low, high, size);
  return offset;
}

Value Mirrored(Value x, int axis, int64_t start, int64_t count) {
  return Reverse(SliceAxis(x, axis, start, count), {axis});
}

Value MirrorPad(OpContext& op) { return MirrorPadded(op, op.Input("input")); }

Value MirrorPadGrad(OpContext& op) {
  Value x = op.Input("input");
  const Margins margins = KnownMargins(op, "paddings", x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t low = margins.low[axis];
    const int64_t high = margins.high[axis];
    if (low == 0 && high == 0) continue;
    const int64_t size = x.dim(axis) - CheckedSum(low, high);
    const int64_t offset = MirrorOffset(op, size, low, high);
    x = SliceAxis(x, axis, low, size) +
        PadAxis(Mirrored(x, axis, 0, low), 0, axis, offset, size - offset - low) +
        PadAxis(Mirrored(x, axis, low + size, high), 0, axis, size - offset - high, offset);
  }
  return x;
}

// Arithmetic on sizes that may be unknown.
int64_t Times(int64_t size, int64_t factor) {
  return size == kUnknownDim ? size : CheckedProduct(size, factor);
}

int64_t Over(int64_t size, int64_t divisor, const char* what) {
  if (size == kUnknownDim) return size;
  Require(size % divisor == 0, "{} {} is not divisible by {}, as the blocks require", what, size, divisor);
  return size / divisor;
}

// The sizes of a block, which covers the axes from 1 on.
Dims BlockShape(const OpContext& op, Value x) {
  const bool is_square = !op.has_input("block_shape");
  Require(!is_square || x.rank() == 4, "input must have rank 4, got shape {}", x.partial_dims());
  Dims block =
      is_square ? Dims(2, op.attr("block_size").Int()) : op.Known(op.Input("block_shape", 1)).ToInts();
  Require(std::ssize(block) < x.rank(), "blocks of shape {} have too many axes for shape {}", block,
          x.partial_dims());
  for (const int64_t size : block) Require(size > 0, "block sizes must be positive, got {}", block);
  return block;
}

Value SpaceToBatch(OpContext& op) {
  const Value x = op.Input("input");
  const Dims block = BlockShape(op, x);
  const int64_t spatial = std::ssize(block);
  const Margins margins = KnownMargins(op, "paddings", spatial);
  const Dims inner = x.partial_dims().from(spatial + 1);
  const Dims none(inner.size());
  const Value padded =
      Pad(x, op.builder().Zeros(x.dtype(), {}), Dims{0} + margins.low + none, Dims{0} + margins.high + none);
  Dims split = {x.partial_dim(0)};
  Dims blocks, within, between;
  for (int i = 0; i < spatial; ++i) {
    blocks.push_back(Over(padded.partial_dim(i + 1), block[i], "the padded size"));
    split.append(Dims{blocks.back(), block[i]});
    between.push_back(2 * i + 1);
    within.push_back(2 * i + 2);
  }
  const Dims order = within + Dims{0} + between + AxisRange(2 * spatial + 1, spatial + x.rank());
  return Reshape(Transpose(Reshape(padded, split + inner), order),
                 Dims{Times(x.partial_dim(0), ElementCount(block))} + blocks + inner);
}

Value BatchToSpace(OpContext& op) {
  const Value x = op.Input("input");
  const Dims block = BlockShape(op, x);
  const int64_t spatial = std::ssize(block);
  const Margins crops = KnownMargins(op, "crops", spatial);
  const int64_t batch = Over(x.partial_dim(0), ElementCount(block), "the batch size");
  Dims order = {spatial};
  Dims whole = x.partial_dims();
  whole[0] = batch;
  Dims starts(x.rank());
  Dims counts = whole;
  for (int i = 0; i < spatial; ++i) {
    order.append(Dims{spatial + 1 + i, i});
    counts[i + 1] = whole[i + 1] = Times(whole[i + 1], block[i]);
    if (whole[i + 1] == kUnknownDim) continue;
    starts[i + 1] = crops.low[i];
    counts[i + 1] -= CheckedSum(crops.low[i], crops.high[i]);
    Require(counts[i + 1] >= 0, "crops of {} and {} are too much for an axis of size {}", crops.low[i],
            crops.high[i], whole[i + 1]);
  }
  const Value split = Reshape(x, block + Dims{batch} + x.partial_dims().from(1));
  return Slice(Reshape(Transpose(split, order + AxisRange(std::ssize(order), split.rank())), whole), starts,
               counts);
}

Value SpaceToDepth(OpContext& op) {
  const Layout layout(op);
  const Value x = layout.ToChannelsLast(op.Input("input", 4));
  const Dims& dims = x.partial_dims();
  const int64_t block = op.attr("block_size").Int();
  const Dims split = {dims[0], Over(dims[1], block, "the height"), block, Over(dims[2], block, "the width"),
                      Times(dims[3], block)};
  return layout.FromChannelsLast(Collapse(MoveAxis(Reshape(x, split), 2, 3), 3, 5));
}

Value DepthToSpace(OpContext& op) {
  const Layout layout(op);
  const Value x = layout.ToChannelsLast(op.Input("input", 4));
  const Dims& dims = x.partial_dims();
  const int64_t block = op.attr("block_size").Int();
  const int64_t depth = Over(dims[3], CheckedProduct(block, block), "the depth");
  const Value split = Reshape(x, dims.sub(0, 3) + Dims{block, Times(depth, block)});
  return layout.FromChannelsLast(
      Reshape(MoveAxis(split, 3, 2), {dims[0], Times(dims[1], block), Times(dims[2], block), depth}));
}

const Registration kOps([](Registry& r) {
  r.Lower({"Pad", "PadV2"}, PadOp).HostMemory({"paddings"});
  r.Lower("MirrorPad", MirrorPad).HostMemory({"paddings"});
  r.Lower("MirrorPadGrad", MirrorPadGrad).HostMemory({"paddings"});
  r.Lower("SpaceToBatch", SpaceToBatch).HostMemory({"paddings"});
  r.Lower("SpaceToBatchND", SpaceToBatch).HostMemory({"block_shape", "paddings"});
  r.Lower("BatchToSpace", BatchToSpace).HostMemory({"crops"});
  r.Lower("BatchToSpaceND", BatchToSpace).HostMemory({"block_shape", "crops"});
  r.Lower("SpaceToDepth", SpaceToDepth);
  r.Lower("DepthToSpace", DepthToSpace);
});

}  // namespace

Value MirrorPadded(const OpContext& op, Value x) {
  const Margins margins = KnownMargins(op, "paddings", x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t low = margins.low[axis];
    const int64_t high = margins.high[axis];
    const int64_t size = x.partial_dim(axis);
    if ((low == 0 && high == 0) || size == kUnknownDim) continue;
    const int64_t offset = MirrorOffset(op, size, low, high);
    x = Concat({Mirrored(x, axis, offset, low), x, Mirrored(x, axis, size - offset - high, high)}, axis);
  }
  return x;
}

}  // namespace millrace::ops

// Ops that join, split, repeat and reorder elements.

#include "ops/lowerings/indices.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

Value ConcatOp(OpContext& op) {
  const Values parts = op.InputList("values");
  const int64_t axis = op.KnownInt(op.has_input("axis") ? "axis" : "concat_dim");
  Require(parts[0].rank() > 0, "scalars cannot be concatenated; stack them instead");
  return Concat(parts, CanonicalAxis(axis, parts[0].rank()));
}

Value ParallelConcat(OpContext& op) { return Concat(op.InputList("values"), 0); }

Value Pack(OpContext& op) {
  const Values parts = op.InputList("values");
  return Stack(parts, CanonicalAxis(op.attr("axis").Int(), parts[0].rank() + 1));
}

Values SplitInto(Value x, int axis, const Dims& sizes) {
  Dims starts(x.rank());
  Dims counts = x.partial_dims();
  Values parts;
  for (const int64_t size : sizes) {
    counts[axis] = size;
    parts.push_back(Slice(x, starts, counts));
    if (size != kUnknownDim) starts[axis] += size;
  }
  return parts;
}

Values Unpack(OpContext& op) {
  const Value x = op.Input("value");
  const int axis = CanonicalAxis(op.attr("axis").Int(), x.rank());
  const int64_t size = x.partial_dim(axis);
  Require(size == op.num_outputs() || size == kUnknownDim, "axis {} of shape {} must have the size num = {}",
          axis, x.partial_dims(), op.num_outputs());
  Values parts = SplitInto(x, axis, Dims(op.num_outputs(), 1));
  for (Value& part : parts) part = Squeeze(part, axis);
  return parts;
}

Values Split(OpContext& op) {
  const Value x = op.Input("value");
  const int axis = CanonicalAxis(op.KnownInt("split_dim"), x.rank());
  const int64_t size = x.partial_dim(axis);
  const int count = op.num_outputs();
  if (size == kUnknownDim) return SplitInto(x, axis, Dims(count, kUnknownDim));
  Require(size % count == 0, "axis {} of shape {} does not split evenly into {}", axis, x.partial_dims(),
          count);
  return SplitInto(x, axis, Dims(count, size / count));
}

Values SplitV(OpContext& op) {
  const Value x = op.Input("value");
  const int axis = CanonicalAxis(op.KnownInt("split_dim"), x.rank());
  Dims sizes = op.Known(op.Input("size_splits", 1)).ToInts();
  Require(std::ssize(sizes) == op.num_outputs(), "size_splits must have num_split = {} sizes, got {}",
          op.num_outputs(), sizes);
  int64_t* open = std::find(sizes.begin(), sizes.end(), -1);
  int64_t total = 0;
  for (const int64_t& size : sizes) {
    Require(size >= 0 || &size == open, "size_splits may hold one -1 and no other negative size, got {}",
            sizes);
    if (size > 0) total = CheckedSum(total, size);
  }
  if (const int64_t extent = x.partial_dim(axis); extent != kUnknownDim) {
    Require(open == sizes.end() ? total == extent : total <= extent,
            "size_splits {} do not add up to axis {} of shape {}", sizes, axis, x.partial_dims());
    if (open != sizes.end()) *open = extent - total;
  }
  return SplitInto(x, axis, sizes);
}

Value Tile(OpContext& op) {
  const Value x = op.Input("input");
  op.Input("multiples", 1);
  const Dims multiples = op.KnownShape("multiples");
  Require(std::ssize(multiples) == x.rank(), "multiples {} must have one number for each axis of shape {}",
          multiples, x.partial_dims());
  // Each repeated axis gets a new one before it, which is then merged into it.
  Dims spread, axes, tiled;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t size = x.partial_dim(axis);
    if (multiples[axis] != 1) spread.push_back(multiples[axis]);
    axes.push_back(std::ssize(spread));
    spread.push_back(size);
    tiled.push_back(IsFullyKnown({size, multiples[axis]}) ? CheckedProduct(size, multiples[axis])
                                                          : kUnknownDim);
  }
  return Reshape(BroadcastInDim(x, spread, axes), tiled);
}

Value TransposeOp(OpContext& op) {
  const Value x = op.Input("x");
  const Dims order = op.Known(op.Input("perm", 1)).ToInts();
  Require(std::ssize(order) == x.rank(), "perm {} must name each axis of shape {}", order, x.partial_dims());
  return Transpose(x, order);
}

Value ConjugateTranspose(OpContext& op) { return Conjugate(TransposeOp(op)); }

Value ReverseByMask(OpContext& op) {
  const Value x = op.Input("tensor");
  const Dims mask = op.Known(op.Input("dims", 1)).ToInts();
  if (x.rank() == 0) return x;
  Require(std::ssize(mask) == x.rank(), "dims must have one flag for each axis of shape {}, got {}",
          x.partial_dims(), mask.size());
  Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (mask[axis] != 0) axes.push_back(axis);
  }
  return Reverse(x, axes);
}

Value ReverseV2(OpContext& op) {
  const Value x = op.Input("tensor");
  if (x.rank() == 0) return x;
  Dims axes;
  for (const int64_t named : op.Known(op.Input("axis", 1)).ToInts()) {
    const int axis = CanonicalAxis(named, x.rank());
    Require(!Contains(axes, axis), "axis {} is named more than once", axis);
    axes.push_back(axis);
  }
  return Reverse(x, axes);
}

Value ReverseSequence(OpContext& op) {
  const Value x = op.Input("input");
  const Value lengths = Cast(op.Input("seq_lengths", 1), DType::kI64);
  const int64_t batch_axis = op.attr("batch_dim").Int();
  const int64_t time_axis = op.attr("seq_dim").Int();
  Require(batch_axis != time_axis && std::min(batch_axis, time_axis) >= 0 &&
              std::max(batch_axis, time_axis) < x.rank(),
          "batch_dim = {} and seq_dim = {} must be two axes of shape {}", batch_axis, time_axis,
          x.partial_dims());
  const Dims axes = {std::min(batch_axis, time_axis), std::max(batch_axis, time_axis)};
  const Dims grid = Pick(x.dims(), axes);
  const int time = time_axis == axes[0] ? 0 : 1;
  Require(lengths.size() == grid[1 - time],
          "seq_lengths must have {} elements, one for each sequence, got {}", grid[1 - time], lengths.size());
  CheckIndices(lengths, grid[time] + 1, "seq_lengths");

  const Value step = op.builder().Iota(DType::kI64, grid, time);
  const Value sequence = op.builder().Iota(DType::kI64, grid, 1 - time);
  const Value length = ExpandDims(lengths, time);
  const Value source = Select(step < length, length - 1 - step, step);
  const Value rows = time == 0 ? source * grid[1] + sequence : sequence * grid[1] + source;
  const int first = static_cast<int>(axes[0]);
  const int second = static_cast<int>(axes[1]);
  const Value adjacent = Collapse(MoveAxis(x, second, first + 1), first, first + 2);
  return MoveAxis(Gather(adjacent, rows, first), first + 1, second);
}

Value RollAxis(const OpContext& op, Value x, int axis, Value shift) {
  const int64_t size = x.dim(axis);
  if (size == 0) return x;
  const Value first = (size - shift % size) % size;
  if (!first.is_constant()) return Gather(x, (op.builder().Iota(DType::kI64, {size}) + first) % size, axis);
  const int64_t cut = op.Known(first).IntAt(0);
  return cut == 0 ? x : Concat({SliceAxis(x, axis, cut, size - cut), SliceAxis(x, axis, 0, cut)}, axis);
}

Value Roll(OpContext& op) {
  Value x = op.Input("input");
  const Value shifts = Cast(op.Input("shift"), DType::kI64);
  const Value axes = op.Input("axis");
  Require(x.rank() >= 1, "input must have rank 1 or more, got a scalar");
  Require(axes.rank() <= 1 && shifts.dims() == axes.dims(),
          "shift and axis must be scalars or vectors of one size, got shapes {} and {}", shifts.dims(),
          axes.dims());
  std::vector<Dims> mentions(x.rank());
  const Dims named = op.KnownInts("axis");
  for (int64_t i = 0; i < std::ssize(named); ++i) mentions[CanonicalAxis(named[i], x.rank())].push_back(i);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (mentions[axis].empty()) continue;
    const Value own = Gather(Flatten(shifts), op.builder().Ints(DType::kI64, mentions[axis]));
    x = RollAxis(op, x, axis, ReduceSum(own, {0}));
  }
  return x;
}

const Registration kOps([](Registry& r) {
  r.Lower("Concat", ConcatOp).HostMemory({"concat_dim"});
  r.Lower("ConcatV2", ConcatOp).HostMemory({"axis"});
  r.Lower("ParallelConcat", ParallelConcat);
  r.Lower("Pack", Pack);
  r.Lower("Unpack", Unpack);
  r.Lower("Split", Split).HostMemory({"split_dim"});
  r.Lower("SplitV", SplitV).HostMemory({"size_splits", "split_dim"});
  r.Lower("Tile", Tile).HostMemory({"multiples"});
  r.Lower("Transpose", TransposeOp).HostMemory({"perm"});
  r.Lower("ConjugateTranspose", ConjugateTranspose).HostMemory({"perm"});
  r.Lower("Reverse", ReverseByMask).HostMemory({"dims"});
  r.Lower("ReverseV2", ReverseV2).HostMemory({"axis"});
  r.Lower("ReverseSequence", ReverseSequence);
  r.Lower("Roll", Roll).HostMemory({"axis"});
});

}  // namespace
}  // namespace millrace::ops

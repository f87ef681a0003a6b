// Ops that rank elements or search among sorted ones.

#include "ops/lowerings/ordering.h"

#include "hlo/formulas.h"
#include "ops/lowerings/elementwise.h"
#include "ops/registry.h"

namespace millrace::ops {

// Flipping the bits reverses the order of integers, and cannot overflow.
SortedIndices::SortedIndices(Value indices)
    : order(TopK(~indices, indices.size())),
      values(Gather(indices, order)),
      starts_run(NotEqual(values, PadAxis(values, 0, 0, 1, -1)) |
                 Equal(indices.builder().Iota(DType::kI32, indices.dims()), 0)) {}

namespace {

Value Rows(const OpContext& op) {
  const Value x = op.Input("input");
  Require(x.rank() >= 1, "input must have rank 1 or more, got a scalar");
  return x;
}

Values TopKOp(OpContext& op) {
  const Value x = Rows(op);
  const Value positions =
      TopK(x, op.has_input("k") ? op.Known(op.Input("k", 0)).IntAt(0) : op.attr("k").Int());
  return {hlo::TakeFromRows(x, positions), Cast(positions, op.output_dtype(1))};
}

Value NthElement(OpContext& op) {
  const Value x = Rows(op);
  const int64_t n = op.Known(op.Input("n", 0)).IntAt(0);
  Require(n >= 0 && n < x.dim(-1), "n must be in [0, {}), got {}", x.dim(-1), n);
  const int64_t larger = op.attr("reverse").Bool() ? n : x.dim(-1) - 1 - n;
  return Squeeze(hlo::TakeFromRows(x, SliceAxis(TopK(x, larger + 1), -1, larger, 1)), -1);
}

// False for a target out of range, and for a row that is not all finite.
Value InTopK(OpContext& op) {
  const Value predictions = op.Input("predictions", 2);
  const Value targets = op.Input("targets", 1);
  Require(MergeDims(targets.partial_dims(), {predictions.partial_dim(0)}).has_value(),
          "there are {} targets for {} rows of predictions", targets.partial_dim(0),
          predictions.partial_dim(0));
  const Value k = op.has_input("k") ? Cast(op.Input("k", 0), DType::kI64)
                                    : op.builder().Full(DType::kI64, {}, op.attr("k").Int());
  const Value is_class = (targets >= 0) & (targets < predictions.partial_dim(1));
  const Value chosen = hlo::TakeFromRows(predictions, ExpandDims(Select(is_class, targets, 0), 1));
  const Value better = ReduceSum(Cast(predictions > chosen, DType::kI32), {1});
  return is_class & Reduce(IsFinite(predictions), Combiner::kAnd, {1}) & (Cast(better, DType::kI64) < k);
}

enum class Side { kLeft, kRight };

// For each row of `values`, where they would go in that row of `sorted`. All bisect in step.
Value SearchSorted(Value sorted, Value values, Side side) {
  const int64_t size = sorted.dim(-1);
  const DType index_type = size > INT32_MAX ? DType::kI64 : DType::kI32;
  Value first = values.builder().Zeros(index_type, values.partial_dims());
  Value count = FullLike(first, size);
  for (int64_t most = size; most > 0; most /= 2) {
    const Value half = ShiftRightLogical(count, 1);
    const Value middle = hlo::TakeFromRows(sorted, Minimum(first + half, size - 1));
    const Value lies_after = (count > 0) & (side == Side::kLeft ? middle < values : ~(values < middle));
    first = Select(lies_after, first + half + 1, first);
    count = Select(lies_after, count - half - 1, half);
  }
  return first;
}

template <Side kSide>
Value Bound(OpContext& op) {
  const Value sorted = op.Input("sorted_inputs", 2);
  const Value values = op.Input("values", 2);
  Require(MergeDims({sorted.partial_dim(0)}, {values.partial_dim(0)}).has_value(),
          "sorted_inputs has {} rows, but values has {}", sorted.partial_dim(0), values.partial_dim(0));
  return Cast(SearchSorted(sorted, values, kSide), op.output_dtype());
}

Value Bucketize(OpContext& op) {
  // Up to here, comparing with every boundary is a few vector steps, and beats the gathers of a bisection.
  constexpr size_t kMostComparedBoundaries = 32;
  const std::vector<float>& given = op.attr("boundaries").Floats();
  Require(std::is_sorted(given.begin(), given.end()), "boundaries must be sorted");
  const Value input = op.Input("input");
  const Value x = Cast(input, input.dtype() == DType::kF64 ? DType::kF64 : DType::kF32);
  const Value boundaries = Cast(op.builder().Constant(Tensor::Vector(given)), x.dtype());
  if (given.size() > kMostComparedBoundaries) return SearchSorted(boundaries, x, Side::kRight);
  return ReduceSum(Cast(~(x < AlignLeft(boundaries, x.rank() + 1)), DType::kI32), {0});
}

const Registration kOps([](Registry& r) {
  r.Lower("TopK", TopKOp);
  r.Lower("TopKV2", TopKOp).HostMemory({"k"});
  r.Lower("NthElement", NthElement).HostMemory({"n"});
  r.Lower({"InTopK", "InTopKV2"}, InTopK);
  r.Lower("LowerBound", Bound<Side::kLeft>).Where("T", kReals);
  r.Lower("UpperBound", Bound<Side::kRight>).Where("T", kReals);
  r.Lower("Bucketize", Bucketize);
});

}  // namespace
}  // namespace millrace::ops

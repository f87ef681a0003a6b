// Reductions and running reductions.

#include "ops/lowerings/elementwise.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

Dims ReducedAxes(const OpContext& op) {
  const int rank = op.Input("input").rank();
  const Value given = op.Input("reduction_indices");
  Require(given.rank() <= 1, "reduction_indices must be a scalar or a vector, got shape {}",
          given.partial_dims());
  Dims axes;
  for (const int64_t axis : op.Known(given).ToInts()) {
    axes.push_back(CanonicalAxis(axis, rank));
    Require(std::count(axes.begin(), axes.end(), axes.back()) == 1, "reduction_indices names axis {} twice",
            axes.back());
  }
  return axes;
}

Value Reduced(const OpContext& op, Value x, Combiner combiner) {
  return Reduce(x, combiner, ReducedAxes(op), op.attr("keep_dims").Bool());
}

template <Combiner kCombiner>
Value Reduction(OpContext& op) {
  const Value x = op.Input("input");
  return Bitcast(Reduced(op, AsStorage(x), kCombiner), x.dtype());
}

Value Mean(OpContext& op) {
  const Value x = op.Input("input");
  // The mean of integers fits their type even where their sum does not.
  const bool is_narrow_integer = IsInteger(x.dtype()) && ElementSize(x.dtype()) < 8;
  const Value sum = Reduced(op, is_narrow_integer ? Cast(x, DType::kI64) : Widen(x), Combiner::kAdd);
  const Dims extents = Pick(x.partial_dims(), ReducedAxes(op));
  const int64_t count = IsFullyKnown(extents) ? ElementCount(extents) : 1;
  return Cast(count == 0 && IsInteger(x.dtype()) ? sum : sum / count, x.dtype());
}

Value EuclideanNorm(OpContext& op) {
  const Value x = op.Input("input");
  // Integers are squared and added in their own type, and wrap as they do in Square and Sum.
  const Value squares = Reduced(op, Widen(x) * Conjugate(Widen(x)), Combiner::kAdd);
  return Cast(Sqrt(IsInteger(x.dtype()) ? Cast(squares, DType::kF64) : squares), x.dtype());
}

Value L2Loss(Value x) { return ReduceAll(x * x, Combiner::kAdd) * 0.5; }

// From about this length on, new extremes are rare enough that a scan for them beats two reductions.
constexpr int64_t kLeastRankedRow = 512;

// The first position that holds the extreme: two reductions, which fuse into one pass over each row.
template <Combiner kCombiner>
Value ArgExtreme(OpContext& op) {
  Value x = Widen(AsStorage(op.Input("input")));
  // TensorFlow lets such a node into a graph, and the Rust binding builds one.
  if (x.rank() == 0) {
    Check(op.builder().Constant(Tensor::Scalar(false)), Code::kInvalidArgument,
          "input is a scalar, so it has no axis");
    return Cast(ZerosLike(x), op.output_dtype());
  }
  const int axis = CanonicalAxis(op.KnownInt("dimension"), x.rank());
  const int64_t extent = x.partial_dim(axis);
  Require(extent != 0, "axis {} of shape {} is empty, so it has no extreme", axis, x.partial_dims());
  if (x.dtype() == DType::kBool) x = Cast(x, DType::kI32);
  // A NaN never wins.
  if (IsFloat(x.dtype())) x = Select(IsNan(x), kCombiner == Combiner::kMaximum ? -kInfinity : kInfinity, x);
  if (axis == x.rank() - 1 && extent >= kLeastRankedRow && extent <= INT32_MAX) {
    const Value keys = kCombiner == Combiner::kMaximum ? x : IsFloat(x.dtype()) ? -x : ~x;
    return Cast(Reshape(TopK(keys, 1), x.partial_dims().sub(0, axis)), op.output_dtype());
  }
  const Value is_extreme = Equal(x, Reduce(x, kCombiner, {axis}, kKeepDims));
  const DType index_type = extent > INT32_MAX ? DType::kI64 : DType::kI32;
  const Value positions = op.builder().Iota(index_type, x.partial_dims(), axis);
  return Cast(ReduceMin(Select(is_extreme, positions, extent), {axis}), op.output_dtype());
}

// Moves the elements `by` places up the axis.
Value Shifted(Value x, int axis, int64_t by, double fill) { return PadAxis(x, fill, axis, by, -by); }

Value Cumulative(const OpContext& op, double identity, Value (*scan)(Value, int axis)) {
  const Value input = op.Input("x");
  const int axis = CanonicalAxis(op.Known(op.Input("axis", 0)).IntAt(0), input.rank());
  if (input.partial_dim(axis) <= 0) return ZerosLike(input);
  const Dims reversed = op.attr("reverse").Bool() ? Dims{axis} : Dims{};
  Value x = Reverse(Widen(input), reversed);
  if (op.attr("exclusive").Bool()) x = Shifted(x, axis, 1, identity);
  return Cast(Reverse(scan(x, axis), reversed), input.dtype());
}

Value LogAddExp(Value a, Value b) {
  const Value larger = Maximum(a, b);
  return Select(IsFinite(larger), larger + Log1p(Exp(Minimum(a, b) - larger)), larger);
}

// No single shift keeps every prefix in range, so this doubles the reach of each element instead.
Value ScanLogAddExp(Value x, int axis) {
  for (int64_t reach = 1; reach < x.dim(axis); reach *= 2)
    x = LogAddExp(x, Shifted(x, axis, reach, -kInfinity));
  return x;
}

Value Cumsum(OpContext& op) {
  return Cumulative(op, 0, [](Value x, int axis) { return Scan(x, Combiner::kAdd, axis); });
}
Value Cumprod(OpContext& op) {
  return Cumulative(op, 1, [](Value x, int axis) { return Scan(x, Combiner::kMultiply, axis); });
}
Value CumulativeLogsumexp(OpContext& op) { return Cumulative(op, -kInfinity, ScanLogAddExp); }

const Registration kOps([](Registry& r) {
  using enum Combiner;
  r.Lower("Sum", Reduction<kAdd>).HostMemory({"reduction_indices"});
  r.Lower("Prod", Reduction<kMultiply>).HostMemory({"reduction_indices"});
  r.Lower("Max", Reduction<kMaximum>).HostMemory({"reduction_indices"});
  r.Lower("Min", Reduction<kMinimum>).HostMemory({"reduction_indices"});
  r.Lower("All", Reduction<kAnd>).HostMemory({"reduction_indices"});
  r.Lower("Any", Reduction<kOr>).HostMemory({"reduction_indices"});
  r.Lower("Mean", Mean).HostMemory({"reduction_indices"});
  r.Lower("EuclideanNorm", EuclideanNorm).HostMemory({"reduction_indices"});
  r.Lower("L2Loss", UnaryFormula<L2Loss>);
  r.Lower("ArgMax", ArgExtreme<kMaximum>).HostMemory({"dimension"});
  r.Lower("ArgMin", ArgExtreme<kMinimum>).HostMemory({"dimension"});
  r.Lower("Cumsum", Cumsum).HostMemory({"axis"});
  r.Lower("Cumprod", Cumprod).HostMemory({"axis"});
  r.Lower("CumulativeLogsumexp", CumulativeLogsumexp).HostMemory({"axis"});
});

}  // namespace
}  // namespace millrace::ops

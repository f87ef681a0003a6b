// Evenly spaced values, and counting values into bins.

#include "ops/lowerings/elementwise.h"
#include "ops/range_size.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

// Old graphs give these as vectors of one element.
Value ScalarInput(const OpContext& op, const char* name) {
  const Value x = op.Input(name);
  Require(x.rank() <= 1 && x.size() == 1, "{} must be a scalar, got shape {}", name, x.dims());
  return Reshape(x, {});
}

// Unlike the other ranges, Range refuses steps that lead away from the limit.
int64_t StepCount(const Tensor& start, const Tensor& limit, const Tensor& delta) {
  const auto count = [&]<typename T>() {
    const auto value = [](const Tensor& x) { return *x.ConvertedTo(kDTypeOf<T>).template data<T>(); };
    const int64_t size = RangeSize(value(start), value(limit), value(delta));
    Require(size > 0 ? size < INT64_MAX : RangeSize(value(limit), value(start), value(delta)) == 0,
            "steps of {} from {} never reach {}", Summarize(delta), Summarize(start), Summarize(limit));
    return size;
  };
  return Dispatch<int64_t, Half, BFloat16, float, double>(
      IsFloat(start.dtype()) ? start.dtype() : DType::kI64, count);
}

Value Range(OpContext& op) {
  const Value start = ScalarInput(op, "start");
  const Value delta = ScalarInput(op, "delta");
  const int64_t size = StepCount(op.Known(start), op.Known(ScalarInput(op, "limit")), op.Known(delta));
  const Value steps = op.builder().Iota(AccumulatorType(start.dtype()), {size});
  return Cast(Widen(start) + steps * Widen(delta), start.dtype());
}

Value LinSpace(OpContext& op) {
  const Value start = Widen(op.Input("start", 0));
  const Value stop = Widen(op.Input("stop", 0));
  const int64_t count = op.Known(op.Input("num", 0)).IntAt(0);
  Require(count > 0, "num must be positive, got {}", count);
  if (count == 1) return Reshape(op.Input("start"), {1});
  const Value steps = op.builder().Iota(start.dtype(), {count - 1});
  // The last value is `stop` itself, whatever the rounding.
  return Cast(PadAxis(start + steps * ((stop - start) / (count - 1)), stop, 0, 0, 1), op.output_dtype());
}

void VectorOfAnyLength(ShapeContext& op) {
  if (!op.Output(0).shape) VectorShape(op);
}

// Bins past `size` are dropped.
Value CountInto(int64_t size, Value bins, Value weights, Combiner combiner = Combiner::kAdd) {
  return Scatter(bins.builder().Zeros(weights.dtype(), {size}), bins, weights, combiner);
}

// With `by_rows`, each row of a matrix is counted by itself.
Value CountValues(const OpContext& op, bool by_rows) {
  const Value values = op.Input(0);
  const int64_t size = op.Known(op.Input("size", 0)).IntAt(0);
  Require(size >= 0, "size must not be negative, got {}", size);
  Check(values >= 0, Code::kInvalidArgument, "the values to count must not be negative, got {}", {values});
  const bool is_binary = op.attr_or("binary_output", false).Bool();
  const bool has_weights = op.Input("weights").size() > 0;
  if (has_weights) InputShapedLike(op, "weights", values);
  const Value weights = has_weights && !is_binary ? op.Input("weights")
                                                  : op.builder().Full(op.output_dtype(), values.dims(), 1);
  const Combiner combiner = is_binary ? Combiner::kReplace : Combiner::kAdd;
  if (!by_rows) return CountInto(size, values, weights, combiner);
  const int64_t rows = values.dim(0);
  const Value wide = Cast(values, DType::kI64);
  const Value bins = Select(wide < size, wide + op.builder().Iota(DType::kI64, values.dims()) * size, -1);
  return Reshape(CountInto(CheckedProduct(rows, size), bins, weights, combiner), {rows, size});
}

Value Bincount(OpContext& op) { return CountValues(op, false); }

Value DenseBincount(OpContext& op) {
  const Value values = op.Input("input");
  Require(values.rank() <= 2, "input must have rank 2 or less, got shape {}", values.partial_dims());
  return CountValues(op, values.rank() == 2);
}

Value HistogramFixedWidth(OpContext& op) {
  const Value range = op.Input("value_range", 1);
  Require(range.size() == 2, "value_range must have 2 elements, got {}", range.size());
  const int64_t count = op.Known(op.Input("nbins", 0)).IntAt(0);
  Require(count > 0, "nbins must be positive, got {}", count);
  const Value low = Squeeze(SliceAxis(range, 0, 0, 1), 0);
  const Value high = Squeeze(SliceAxis(range, 0, 1, 1), 0);
  Check(low < high, Code::kInvalidArgument, "value_range must ascend, got {} and {}", {low, high});
  const Value values = op.Input("values");
  Check(Equal(values, values), Code::kInvalidArgument, "values{index} is NaN, which belongs in no bin");
  const auto from_low = [&](Value x) {
    return IsInteger(x.dtype()) ? Cast(x, DType::kF64) - Cast(low, DType::kF64) : Cast(x - low, DType::kF64);
  };
  const Value bins = Cast(Clamp(from_low(values) / (from_low(high) / count), 0, count - 1), DType::kI32);
  return CountInto(count, bins, op.builder().Full(op.output_dtype(), values.partial_dims(), 1));
}

const Registration kOps([](Registry& r) {
  r.Lower("Range", Range).HostMemory({"start", "limit", "delta"}).Shape(VectorOfAnyLength);
  r.Lower("LinSpace", LinSpace).HostMemory({"num"}).Shape(VectorOfAnyLength);
  r.Lower("Bincount", Bincount).HostMemory({"size"}).Shape(VectorOfAnyLength);
  r.Lower("DenseBincount", DenseBincount).HostMemory({"size"});
  r.Lower("HistogramFixedWidth", HistogramFixedWidth).HostMemory({"nbins"}).Shape(VectorOfAnyLength);
});

}  // namespace
}  // namespace millrace::ops

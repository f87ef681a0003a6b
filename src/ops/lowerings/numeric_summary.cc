#include "ops/lowerings/numeric_summary.h"

#include "ops/lowerings/elementwise.h"

namespace millrace::ops {
namespace {

Value Count(Value holds) {
  const DType counter = holds.size() <= INT32_MAX ? DType::kI32 : DType::kI64;
  return Cast(ReduceAll(Cast(holds, counter), Combiner::kAdd), DType::kF64);
}

// The narrowest float that holds every element's class and, but for 64-bit integers, its value.
Value AsFloats(Value x) {
  const bool fits = x.dtype() == DType::kF32 || ElementSize(x.dtype()) < 4;
  return Cast(x, fits ? DType::kF32 : DType::kF64);
}

}  // namespace

ElementCounts CountElements(Value x, double lower_bound, double upper_bound) {
  x = AsFloats(x);
  const Value is_low = x <= lower_bound;
  const Value is_high = ~is_low & (x >= upper_bound);
  const Value is_within = ~(is_low | is_high);
  return {Count(IsNan(x)),
          Count(is_low),
          Count(is_within & (x < 0)),
          Count(is_within & Equal(x, 0)),
          Count(is_within & (x > 0)),
          Count(is_high)};
}

FiniteStatistics StatisticsOf(Value x) {
  x = AsFloats(x);
  const Value is_finite = IsFinite(x);
  const auto over_finite = [&](Value values, double identity, Combiner combiner) {
    return Cast(ReduceAll(Select(is_finite, values, identity), combiner), DType::kF64);
  };
  const Value count = Count(is_finite);
  const Value wide = Cast(x, DType::kF64);
  const Value mean = over_finite(wide, 0, Combiner::kAdd) / count;
  const Value deviation = wide - mean;
  return {over_finite(x, kInfinity, Combiner::kMinimum), over_finite(x, -kInfinity, Combiner::kMaximum), mean,
          over_finite(deviation * deviation, 0, Combiner::kAdd) / count};
}

Value VectorOf(Builder& builder, std::span<const Operand> items) {
  Values scalars;
  for (const Operand& item : items) scalars.push_back(item.In(builder, DType::kF64));
  return Stack(scalars, 0);
}

}  // namespace millrace::ops

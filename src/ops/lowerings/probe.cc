#include "ops/lowerings/probe.h"

#include <cmath>

#include "cpu/compile.h"
#include "ops/lowerings/numeric_summary.h"

namespace millrace::ops {
namespace {

Value NanCount(Value x) {
  if (!kInexact.Has(x.dtype())) return x.builder().Zeros(DType::kI64, {1});
  return Reshape(ReduceAll(Cast(IsNan(x), DType::kI64), Combiner::kAdd), {1});
}

// Positions in a summary.
enum SummaryItem { kNans = 2, kNegativeInfinities = 3, kPositiveInfinities = 7 };

Value Summary(Value x, double lower_bound, double upper_bound) {
  const ElementCounts counts = CountElements(x, lower_bound, upper_bound);
  const FiniteStatistics finite = StatisticsOf(x);
  constexpr int kInitialized = 1;
  std::vector<Operand> items = {kInitialized,
                                x.size(),
                                counts.nan,
                                counts.negative_infinity,
                                counts.negative,
                                counts.zero,
                                counts.positive,
                                counts.positive_infinity,
                                finite.minimum,
                                finite.maximum,
                                finite.mean,
                                finite.variance,
                                static_cast<int>(x.dtype()),
                                x.rank()};
  items.insert(items.end(), x.dims().begin(), x.dims().end());
  return VectorOf(x.builder(), items);
}

AttrValue AttrOr(const AttrMap& attrs, std::string_view name, const AttrValue& otherwise) {
  const AttrValue* found = attrs.Find(name);
  return found != nullptr ? *found : otherwise;
}

}  // namespace

Probe::Probe(std::string_view op, const AttrMap& attrs)
    : lower_bound_(AttrOr(attrs, "lower_bound", -INFINITY).Float()),
      upper_bound_(AttrOr(attrs, "upper_bound", INFINITY).Float()),
      mutes_healthy_(AttrOr(attrs, "mute_if_healthy", false).Bool()) {
  if (op == "DebugNanCount") {
    kind_ = Kind::kNanCount;
  } else if (op == "DebugNumericSummary") {
    kind_ = Kind::kSummary;
  } else {
    Require(op == "DebugIdentity" || op == "DebugIdentityV3",
            "'{}' is not a debug op; use DebugIdentity, DebugNanCount or DebugNumericSummary", op);
  }
}

bool Probe::Takes(DType dtype) const {
  return kind_ == Kind::kSummary ? (kReals | kBools).Has(dtype) : kMovable.Has(dtype);
}

Value Probe::Measure(Value x) const {
  return is_identity() ? x : kind_ == Kind::kNanCount ? NanCount(x) : Summary(x, lower_bound_, upper_bound_);
}

Tensor Probe::Measure(const Tensor& x, const Workers& workers) const {
  if (is_identity()) return x;
  Require(Takes(x.dtype()), "a {} tensor has no numbers to count", x.dtype());
  // Compiling takes less time than the file that the result goes to.
  Builder builder;
  const Value measurement = Measure(builder.Parameter(TypeOf(x)));
  const Tensor* argument = &x;
  Tensor result;
  cpu::Compile(builder.Finish({&measurement, 1}), {workers})->Run({&argument, 1}, {&result, 1}, {});
  return result;
}

bool Probe::IsWorthDumping(const Tensor& measurement) const {
  if (kind_ != Kind::kSummary || !mutes_healthy_) return true;
  const double* items = measurement.data<double>();
  return items[kNans] + items[kNegativeInfinities] + items[kPositiveInfinities] > 0;
}

}  // namespace millrace::ops

// The values of the debugger's ops.

#include "ops/lowerings/numeric_summary.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

void PassOn(OpContext& op) { op.SetOutput(0, op.InputExpression(0)); }

Value VectorOf(const OpContext& op, std::span<const Operand> items) {
  Values scalars;
  for (const Operand& item : items) scalars.push_back(item.In(op.builder(), DType::kF64));
  return Cast(Stack(scalars, 0), op.output_dtype());
}

Value DebugNanCount(OpContext& op) {
  const Value x = op.Input("input");
  if (!kInexact.Has(x.dtype())) return op.builder().Zeros(DType::kI64, {1});
  return Reshape(ReduceAll(Cast(IsNan(x), DType::kI64), Combiner::kAdd), {1});
}

Value DebugNumericSummary(OpContext& op) {
  const Value x = op.Input("input");
  const ElementCounts counts =
      CountElements(x, op.attr("lower_bound").Float(), op.attr("upper_bound").Float());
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
  return VectorOf(op, items);
}

// The numbers of TensorDebugMode.
enum DebugMode { kCurtHealth = 2, kConciseHealth = 3, kFullHealth = 4, kShapeOnly = 5, kThreeSlots = 8 };

std::vector<Operand> SummaryItems(Value x, int64_t mode, int64_t id) {
  using Limits = std::numeric_limits<double>;
  const int dtype = static_cast<int>(x.dtype());
  if (mode == kShapeOnly) {
    constexpr int kMostAxes = 6;
    Dims last_dims = x.dims().from(std::max(0, x.rank() - kMostAxes));
    last_dims.resize(kMostAxes);
    std::vector<Operand> items = {id, dtype, x.rank(), x.size()};
    items.insert(items.end(), last_dims.begin(), last_dims.end());
    return items;
  }
  const ElementCounts counts = CountElements(x);
  const Value low = counts.negative_infinity;
  const Value high = counts.positive_infinity;
  const auto flag = [](Value count, double value) { return Select(count > 0, FullLike(count, value), 0); };
  constexpr int kNoDevice = -1;
  switch (mode) {
    case kCurtHealth: return {id, flag(low + high + counts.nan, 1)};
    case kConciseHealth: return {id, x.size(), low, high, counts.nan};
    case kFullHealth:
      return {id,   kNoDevice,  dtype,           x.rank(),    x.size(),       low,
              high, counts.nan, counts.negative, counts.zero, counts.positive};
    case kThreeSlots:
      return {flag(low, -Limits::infinity()), flag(high, Limits::infinity()),
              flag(counts.nan, Limits::quiet_NaN())};
    default: Fail(Code::kUnimplemented, "tensor_debug_mode must be 2, 3, 4, 5 or 8, got {}", mode);
  }
}

Value DebugNumericSummaryV2(OpContext& op) {
  const int64_t mode = op.attr("tensor_debug_mode").Int();
  const int64_t id = op.attr("tensor_id").Int();
  const int64_t largest_id = int64_t{1} << (op.output_dtype() == DType::kF32 ? 24 : 53);
  Require(mode == kThreeSlots || id <= largest_id, "tensor_id {} does not fit a {}", id, op.output_dtype());
  return VectorOf(op, SummaryItems(op.Input("input"), mode, id));
}

const Registration kOps([](Registry& r) {
  r.Lower({"Copy", "DebugIdentity", "DebugIdentityV2", "DebugIdentityV3", "DebugGradientIdentity",
           "DebugGradientRefIdentity"},
          PassOn);
  r.Lower("CopyHost", PassOn).HostMemory({"input", "output"});
  r.Lower("DebugNanCount", DebugNanCount);
  r.Lower("DebugNumericSummary", DebugNumericSummary).Where("T", kReals | kBools);
  r.Lower("DebugNumericSummaryV2", DebugNumericSummaryV2).Where("T", kReals | kBools);
});

}  // namespace
}  // namespace millrace::ops

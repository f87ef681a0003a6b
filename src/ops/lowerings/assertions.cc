// Ops that exist to fail a run. They become checks, so they hold in fused code too.

#include "ops/op_context.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

void Assert(OpContext& op) {
  const Value condition = op.Input("condition");
  Require(condition.rank() <= 1 && condition.size() == 1, "condition must be a scalar, got shape {}",
          condition.dims());
  const int64_t most = op.attr("summarize").Int();
  std::string message = "assertion failed:";
  Values details;
  for (int i = 1; i < op.num_inputs(); ++i) {
    const auto* data = std::get_if<Value>(&op.InputExpression(i));
    if (data == nullptr) continue;
    const bool is_cut = most >= 0 && data->size() > most;
    const bool is_scalar = data->rank() == 0;
    message += is_scalar ? " [{}]" : is_cut ? " {}..." : " {}";
    details.push_back(is_scalar || !is_cut ? *data : SliceAxis(Flatten(*data), 0, 0, most));
  }
  Check(Reshape(condition, {}), Code::kInvalidArgument, message, details);
}

Value CheckNumerics(OpContext& op) {
  const Value x = op.Input("tensor");
  const Value label = op.builder().Constant(Tensor::String(op.attr("message").String()));
  // A bit each for minus infinity, plus infinity and NaN.
  const auto bit = [&](int value) { return op.builder().Full(DType::kI32, {}, value); };
  const Value bits = Select(IsFinite(x), bit(0), Select(x < 0, bit(1), Select(x > 0, bit(2), bit(4))));
  const Value found = ReduceAll(bits, Combiner::kOr);
  constexpr const char* kKinds[2][8] = {
      {"", "Inf", "Inf", "Inf", "NaN", "Inf and NaN", "Inf and NaN", "Inf and NaN"},
      {"", "-Inf", "+Inf", "-Inf and +Inf", "NaN", "-Inf and NaN", "+Inf and NaN", "-Inf, +Inf, and NaN"}};
  for (int kind = 1; kind < 8; ++kind) {
    Check(NotEqual(found, kind), Code::kInvalidArgument,
          fmt::format("{{}} : Tensor had {} values", kKinds[op.op_name() == "CheckNumerics" ? 0 : 1][kind]),
          {label});
  }
  return x;
}

const Registration kOps([](Registry& r) {
  r.Lower("Assert", Assert);
  r.Lower({"CheckNumerics", "CheckNumericsV2"}, CheckNumerics);
});

}  // namespace
}  // namespace millrace::ops

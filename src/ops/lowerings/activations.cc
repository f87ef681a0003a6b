#include "ops/lowerings/activations.h"

#include <numbers>

#include "ops/lowerings/elementwise.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// From Klambauer et al., "Self-normalizing neural networks".
constexpr double kSeluScale = 1.0507009873554805;
constexpr double kSeluFloor = kSeluScale * 1.6732632423543772;

Value Relu(Value x) { return Maximum(x, 0); }
Value Relu6(Value x) { return Clamp(x, 0, 6); }
Value LeakyRelu(Value x, float slope) { return Select(x > 0, x, x * slope); }
Value Elu(Value x) { return Select(x < 0, Expm1(x), x); }
Value Selu(Value x) { return Select(x < 0, kSeluFloor * Expm1(x), kSeluScale * x); }
// log(1 + e^x), arranged so that the exponential cannot overflow.
Value Softplus(Value x) { return Relu(x) + Log1p(Exp(-Abs(x))); }
Value Softsign(Value x) { return x / (1 + Abs(x)); }
Value Swish(Value x) { return x * Logistic(x); }
Value Mish(Value x) { return x * Tanh(Softplus(x)); }
Value GeluExact(Value x) { return 0.5 * x * (1 + Erf(x * (1 / std::numbers::sqrt2))); }
Value GeluApproximate(Value x) {
  return 0.5 * x * (1 + Tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * (x * x * x))));
}

Value LeakyReluOp(OpContext& op) { return LeakyRelu(op.Input("features"), op.attr("alpha").Float()); }

// dy is the gradient that arrives, x the forward op's input and y its result.
Value ReluGrad(Value dy, Value x) { return Select(x > 0, dy, 0); }
Value Relu6Grad(Value dy, Value x) { return Select((x > 0) & (x < 6), dy, 0); }
Value EluGrad(Value dy, Value y) { return Select(y < 0, (y + 1) * dy, dy); }
Value SeluGrad(Value dy, Value y) { return dy * Select(y < 0, y + kSeluFloor, kSeluScale); }
Value SoftplusGrad(Value dy, Value x) { return dy * Logistic(x); }
Value SoftsignGrad(Value dy, Value x) {
  const Value denominator = 1 + Abs(x);
  return dy / (denominator * denominator);
}
Value SigmoidGrad(Value y, Value dy) { return dy * y * (1 - y); }
Value TanhGrad(Value y, Value dy) { return dy * (1 - y * y); }

Value LeakyReluGrad(OpContext& op) {
  const Value dy = op.Input("gradients");
  return Select(InputShapedLike(op, "features", dy) > 0, dy, dy * op.attr("alpha").Float());
}

Value FusedActivation(const OpContext& op, std::string_view name, Value x) {
  static constexpr std::pair<std::string_view, Value (*)(Value)> kActivations[] = {
      {"Relu", Relu},          {"Relu6", Relu6},         {"Elu", Elu},
      {"Tanh", Tanh},          {"Sigmoid", Logistic},    {"_MklSwish", Swish},
      {"_MklFusedMish", Mish}, {"GeluExact", GeluExact}, {"GeluApproximate", GeluApproximate}};
  if (name == "LeakyRelu") return LeakyRelu(x, op.attr("leakyrelu_alpha").Float());
  for (const auto& [known, activation] : kActivations) {
    if (name == known) return activation(x);
  }
  Fail(Code::kUnimplemented, "fused_ops names '{}', which cannot be fused", name);
}

const Registration kOps([](Registry& r) {
  r.Lower("Relu", UnaryFormula<Relu>).Where("T", kReals);
  r.Lower("Relu6", UnaryFormula<Relu6>);
  r.Lower("LeakyRelu", LeakyReluOp);
  r.Lower("Elu", UnaryFormula<Elu>);
  r.Lower("Selu", UnaryFormula<Selu>);
  r.Lower("Softplus", UnaryFormula<Softplus>);
  r.Lower("Softsign", UnaryFormula<Softsign>);
  r.Lower("Sigmoid", UnaryOp<Opcode::kLogistic>);
  r.Lower("Tanh", UnaryOp<Opcode::kTanh>);
  r.Lower("ReluGrad", GradientFormula<ReluGrad>);
  r.Lower("Relu6Grad", GradientFormula<Relu6Grad>);
  r.Lower("LeakyReluGrad", LeakyReluGrad);
  r.Lower("EluGrad", GradientFormula<EluGrad>);
  r.Lower("SeluGrad", GradientFormula<SeluGrad>);
  r.Lower("SoftplusGrad", GradientFormula<SoftplusGrad>);
  r.Lower("SoftsignGrad", GradientFormula<SoftsignGrad>);
  r.Lower("SigmoidGrad", GradientFormula<SigmoidGrad>);
  r.Lower("TanhGrad", GradientFormula<TanhGrad>);
});

}  // namespace

Value ApplyFusedOps(const OpContext& op, Value product, Value (*addend)(const OpContext&, Value)) {
  const std::vector<std::string>& steps = op.attr("fused_ops").Strings();
  Require(!steps.empty(), "fused_ops must name at least one op");
  const Values arguments = op.InputList("args");
  size_t taken = 0;
  const auto take = [&] {
    Require(taken < arguments.size(), "fused_ops needs more than the {} args given", arguments.size());
    return Widen(Cast(arguments[taken++], product.dtype()));
  };
  const auto take_vector = [&] {
    const Value vector = Flatten(take());
    Require(vector.size() == product.dim(-1), "each of args needs {} elements, one for each channel, got {}",
            product.dim(-1), vector.size());
    return vector;
  };
  Value x = Widen(product);
  for (const std::string& step : steps) {
    if (step == "BiasAdd") {
      x = x + take_vector();
    } else if (step == "Add") {
      x = x + BroadcastTo(addend != nullptr ? addend(op, take()) : take(), x.partial_dims());
    } else if (step == "FusedBatchNorm") {
      const Value scale = take_vector();
      const Value offset = take_vector();
      const Value mean = take_vector();
      x = (x - mean) * (scale * Rsqrt(take_vector() + op.attr("epsilon").Float())) + offset;
    } else {
      x = FusedActivation(op, step, x);
    }
  }
  Require(taken == arguments.size(), "fused_ops needs {} args, got {}", taken, arguments.size());
  return Cast(x, product.dtype());
}

}  // namespace millrace::ops

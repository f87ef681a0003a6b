// The training ops. Each rule is stated once, and serves the dense and sparse forms on refs and resources.

#include "ops/lowerings/elementwise.h"
#include "ops/lowerings/indices.h"
#include "ops/lowerings/row_updates.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

// The op's inputs by name. A rule assigns to those that are variables.
class Step {
 public:
  Step(const NodeView& node, Values inputs) : node_(node), inputs_(std::move(inputs)) {}

  Value& operator[](const char* name) { return inputs_[node_.InputIndex(name)]; }
  Value& gradient() { return (*this)[has("grad") ? "grad" : "delta"]; }
  Value rate() { return (*this)[has("lr") ? "lr" : "alpha"]; }
  bool has(const char* name) const { return node_.has_input(name); }
  bool flag(const char* attr) const { return node_.attr_or(attr, false).Bool(); }
  const Values& inputs() const { return inputs_; }

 private:
  const NodeView& node_;
  Values inputs_;
};

using Rule = void (*)(Step&);

void Descend(Step& s, Value by) { s["var"] = s["var"] - by; }
Value Square(Value x) { return x * x; }

// Moves a running average towards the sample, and gives it.
Value Track(Value& average, Value sample, Value decay) {
  return average = average + (sample - average) * (1 - decay);
}

Value ShrinkTowardsZero(Value x, Value by) { return Sign(x) * Maximum(Abs(x) - Maximum(by, 0), 0); }

void ProximalDescent(Step& s, Value rate) {
  s["var"] = ShrinkTowardsZero(s["var"] - rate * s.gradient(), rate * s["l1"]) / (1 + rate * s["l2"]);
}

void GradientDescent(Step& s) { Descend(s, s.rate() * s.gradient()); }
void ProximalGradientDescent(Step& s) { ProximalDescent(s, s.rate()); }

void Momentum(Step& s) {
  const Value velocity = s["accum"] = s["accum"] * s["momentum"] + s.gradient();
  Descend(s, s.rate() * (s.flag("use_nesterov") ? s.gradient() + velocity * s["momentum"] : velocity));
}

void KerasMomentum(Step& s) {
  const Value push = s.rate() * s.gradient();
  const Value velocity = s["accum"] = s["accum"] * s["momentum"] - push;
  s["var"] = s["var"] + (s.flag("use_nesterov") ? velocity * s["momentum"] - push : velocity);
}

void Adagrad(Step& s) {
  if (s.flag("update_slots")) s["accum"] = s["accum"] + Square(s.gradient());
  const Value root = Sqrt(s["accum"]);
  Descend(s, s.rate() * s.gradient() / (s.has("epsilon") ? root + s["epsilon"] : root));
}

void ProximalAdagrad(Step& s) {
  s["accum"] = s["accum"] + Square(s.gradient());
  ProximalDescent(s, s.rate() * Rsqrt(s["accum"]));
}

void AdagradDualAveraging(Step& s) {
  const Value sum = s["gradient_accumulator"] = s["gradient_accumulator"] + s.gradient();
  const Value squares = s["gradient_squared_accumulator"] =
      s["gradient_squared_accumulator"] + Square(s.gradient());
  const Value steps = Cast(s["global_step"], sum.dtype());
  s["var"] =
      -s.rate() * ShrinkTowardsZero(sum, steps * s["l1"]) / (steps * s.rate() * s["l2"] + Sqrt(squares));
}

void Adadelta(Step& s) {
  const Value squares = Track(s["accum"], Square(s.gradient()), s["rho"]);
  const Value update = Sqrt(s["accum_update"] + s["epsilon"]) * Rsqrt(squares + s["epsilon"]) * s.gradient();
  Track(s["accum_update"], Square(update), s["rho"]);
  Descend(s, s.rate() * update);
}

void Ftrl(Step& s) {
  const Value gradient =
      s.has("l2_shrinkage") ? s.gradient() + 2 * s["l2_shrinkage"] * s["var"] : s.gradient();
  const Value old_scale = Power(s["accum"], -s["lr_power"]);
  s["accum"] = s["accum"] + Square(s.gradient());
  const Value scale = Power(s["accum"], -s["lr_power"]);
  // With multiply_linear_by_lr, all of `linear` is kept times the rate, which may then be zero.
  const bool is_scaled = s.flag("multiply_linear_by_lr");
  const auto term = [&](Value x) { return is_scaled ? x * s.rate() : x; };
  const auto per_rate = [&](Value x) { return is_scaled ? x : x / s.rate(); };
  const Value linear = s["linear"] = s["linear"] + (term(gradient) - per_rate(scale - old_scale) * s["var"]);
  const Value l1 = term(s["l1"]);
  s["var"] =
      Select(Abs(linear) > l1, (l1 * Sign(linear) - linear) / (per_rate(scale) + term(2 * s["l2"])), 0);
}

void Adam(Step& s) {
  const Value rate = s.rate() * Sqrt(1 - s["beta2_power"]) / (1 - s["beta1_power"]);
  Value direction = Track(s["m"], s.gradient(), s["beta1"]);
  Value squares = Track(s["v"], Square(s.gradient()), s["beta2"]);
  if (s.flag("use_nesterov")) Track(direction, s.gradient(), s["beta1"]);
  if (s.has("vhat")) squares = s["vhat"] = Maximum(s["vhat"], squares);
  Descend(s, direction * rate / (Sqrt(squares) + s["epsilon"]));
}

void AdaMax(Step& s) {
  const Value direction = Track(s["m"], s.gradient(), s["beta1"]);
  s["v"] = Maximum(s["beta2"] * s["v"], Abs(s.gradient()));
  Descend(s, s.rate() / (1 - s["beta1_power"]) * (direction / (s["v"] + s["epsilon"])));
}

void RmsProp(Step& s) {
  Value variance = Track(s["ms"], Square(s.gradient()), s["rho"]);
  if (s.has("mg")) variance = variance - Square(Track(s["mg"], s.gradient(), s["rho"]));
  s["mom"] = s["mom"] * s["momentum"] + s.rate() * s.gradient() / Sqrt(variance + s["epsilon"]);
  Descend(s, s["mom"]);
}

// AddSign and PowerSign step further where the gradient agrees with its running average.
void SignAgreement(Step& s) {
  const Value agreement = s["sign_decay"] * Sign(s.gradient()) * Sign(Track(s["m"], s.gradient(), s["beta"]));
  Descend(
      s, s.rate() * (s.has("alpha") ? s["alpha"] + agreement : Exp(s["logbase"] * agreement)) * s.gradient());
}

void CheckRegularizers(Step& s) {
  const auto check = [&](const char* name, Value holds, std::string_view range) {
    Check(holds, Code::kInvalidArgument, fmt::format("{} must be {}, got {{}}", name, range), {s[name]});
  };
  if (s.flag("multiply_linear_by_lr")) {
    check("lr", s["lr"] >= 0, "0 or more");
  } else {
    check("lr", s["lr"] > 0, "positive");
  }
  for (const char* name : {"l1", "l2", "l2_shrinkage"}) {
    if (s.has(name)) check(name, s[name] >= 0, "0 or more");
  }
  if (s.has("lr_power")) check("lr_power", s["lr_power"] <= 0, "0 or less");
}

// The variables come first among an op's inputs.
Values ReadVariables(const OpContext& op) {
  Values variables;
  for (const ArgType type : InputTypes(op.op_def(), op.attrs())) {
    if (!type.is_ref && type.dtype != DType::kResource) break;
    const Value value = ReadForUpdate(op, variables.size(), op.attr("T").Type());
    Require(variables.empty() || MergeDims(value.partial_dims(), variables[0].partial_dims()),
            "{} must have the shape of var, got {}", op.NameOf(variables.size()), value.partial_dims());
    variables.push_back(value);
  }
  return variables;
}

// The inputs after the variables.
Values ReadSettings(const OpContext& op, size_t variables) {
  Values settings;
  for (int i = static_cast<int>(variables); i < op.num_inputs(); ++i) {
    const std::string_view name = op.NameOf(i);
    const bool is_scalar = name != "grad" && name != "delta" && name != "indices";
    settings.push_back(is_scalar ? op.Input(i, 0) : op.Input(i));
  }
  return settings;
}

Step MakeStep(const OpContext& op, Values inputs, const Values& settings) {
  inputs.insert(inputs.end(), settings.begin(), settings.end());
  for (Value& input : inputs) input = Widen(input);
  return {op, std::move(inputs)};
}

void Train(const OpContext& op, Rule rule, Rule check) {
  const Values variables = ReadVariables(op);
  const Values settings = ReadSettings(op, variables.size());
  Step whole = MakeStep(op, variables, settings);
  if (check != nullptr) check(whole);
  const auto update = [&](const Values& before, Value gradient, const Values& own_settings) {
    Require(MergeDims(gradient.partial_dims(), before[0].partial_dims()).has_value(),
            "the gradient must have shape {}, got {}", before[0].partial_dims(), gradient.partial_dims());
    Step step = MakeStep(op, before, own_settings);
    step.gradient() = gradient;
    rule(step);
    Values after;
    for (const Value variable : before) after.push_back(Cast(step.inputs()[after.size()], variable.dtype()));
    return after;
  };
  if (!op.has_input("indices")) return WriteUpdates(op, update(variables, whole.gradient(), settings));

  const Value indices = op.Input("indices", 1);
  Require(whole.gradient().dim(0) == indices.size(), "the gradient has {} rows for {} indices",
          whole.gradient().dim(0), indices.size());
  CheckIndices(indices, variables[0].partial_dim(0));
  WriteUpdates(op, UpdateRows(variables, indices, whole.gradient(), settings, update));
}

template <Rule kRule, Rule kCheck = nullptr>
void Apply(OpContext& op) {
  Train(op, kRule, kCheck);
}

const Registration kOps([](Registry& r) {
  const auto add = [&](OpNames names, Lowering lowering) {
    r.Lower(std::move(names), lowering).Where("T", kInexact);
  };
#define MILLRACE_DENSE(name) "Apply" name, "ResourceApply" name
#define MILLRACE_ALL_FORMS(name) MILLRACE_DENSE(name), "SparseApply" name, "ResourceSparseApply" name
  add({MILLRACE_DENSE("GradientDescent")}, Apply<GradientDescent>);
  add({MILLRACE_ALL_FORMS("ProximalGradientDescent")}, Apply<ProximalGradientDescent>);
  add({MILLRACE_ALL_FORMS("Momentum")}, Apply<Momentum>);
  add({"ResourceApplyKerasMomentum", "ResourceSparseApplyKerasMomentum"}, Apply<KerasMomentum>);
  add({MILLRACE_ALL_FORMS("Adagrad")}, Apply<Adagrad>);
  add({MILLRACE_ALL_FORMS("AdagradV2")}, Apply<Adagrad>);
  add({MILLRACE_ALL_FORMS("ProximalAdagrad")}, Apply<ProximalAdagrad, CheckRegularizers>);
  add({MILLRACE_ALL_FORMS("AdagradDA")}, Apply<AdagradDualAveraging>);
  add({MILLRACE_ALL_FORMS("Adadelta")}, Apply<Adadelta>);
  add({MILLRACE_ALL_FORMS("Ftrl")}, Apply<Ftrl, CheckRegularizers>);
  add({MILLRACE_ALL_FORMS("FtrlV2")}, Apply<Ftrl, CheckRegularizers>);
  add({MILLRACE_DENSE("Adam"), "ResourceApplyAdamWithAmsgrad"}, Apply<Adam>);
  add({MILLRACE_DENSE("AdaMax")}, Apply<AdaMax>);
  add({MILLRACE_ALL_FORMS("RMSProp")}, Apply<RmsProp>);
  add({MILLRACE_ALL_FORMS("CenteredRMSProp")}, Apply<RmsProp>);
  add({MILLRACE_DENSE("AddSign"), MILLRACE_DENSE("PowerSign")}, Apply<SignAgreement>);
#undef MILLRACE_ALL_FORMS
#undef MILLRACE_DENSE
});

}  // namespace
}  // namespace millrace::ops

#include "gradients/rules.h"

#include "graph/shapes.h"
#include "ops/registry.h"

namespace millrace::gradients {
namespace {

const Rules& TheRules() {
  static const Rules* const rules = [] {
    auto* all = new Rules;
    for (const auto add : {AddArrayRules, AddCallRules, AddLinearAlgebraRules, AddListRules, AddLoopRules,
                           AddMathRules, AddNetworkRules}) {
      add(*all);
    }
    return all;
  }();
  return *rules;
}

// Whether the op is a function of plain tensors, and a gradient in floating point reached it.
bool HasSymbolicGradient(const Forward& f) {
  const Node& node = f.node();
  const ops::Kernel* kernel = ops::FindKernel(node.op(), node.attrs());
  const auto is_plain = [](ArgType type) { return !type.is_ref && !IsObject(type.dtype); };
  return kernel != nullptr && kernel->has_lowering() && !node.op_def().is_stateful &&
         std::all_of(node.input_types().begin(), node.input_types().end(), is_plain) &&
         std::any_of(f.arrived().begin(), f.arrived().end(),
                     [](Term dy) { return dy && kInexact.Has(dy.dtype()); });
}

Rule RuleOf(const Forward& f) {
  if (f.node().op_is_function()) return CallGradients;
  if (const Rule* rule = TheRules().Find(f.node().op())) return *rule;
  if (!HasSymbolicGradient(f)) Fail(Code::kNotFound, "No gradient defined for op: {}", f.node().op());
  return SymbolicGradients;
}

}  // namespace

Terms Forward::xs() const {
  Terms all;
  for (int i = 0; i < node_.num_inputs(); ++i) all.push_back(x(i));
  return all;
}

Terms Forward::dys() const {
  Terms all;
  for (int i = 0; i < node_.num_outputs(); ++i) all.push_back(dy(i));
  return all;
}

bool Forward::ArrivedOnlyAt(std::initializer_list<int> outputs) const {
  for (int i = 0; i < node_.num_outputs(); ++i) {
    if (arrived_[i] && std::find(outputs.begin(), outputs.end(), i) == outputs.end()) return false;
  }
  return true;
}

Tensor Forward::Known(int input) const { return scope_.graph().shapes().Of(node_.input(input)).constant; }

Term Forward::Like(std::string_view op, std::initializer_list<Term> inputs) const {
  return scope_.Add(op, {inputs.begin(), inputs.size()}, {}, &node_);
}

void Rules::Add(std::initializer_list<std::string_view> ops, Rule rule) {
  for (const std::string_view op : ops) Add(op, rule);
}

const Rule* Rules::Find(std::string_view op) const {
  const auto found = by_op_.find(op);
  return found != by_op_.end() ? &found->second : nullptr;
}

Terms SymbolicGradientsAs(const Forward& f, std::string_view op, const Terms& inputs, AttrMap attrs) {
  const FunctionAttr function = {std::string(op), WithAttrsOf(f.node(), GetOpDef(op), std::move(attrs))};
  return Siblings(Op("SymbolicGradient", inputs + f.dys(), {{"f", function}, {"Tout", DTypesOf(inputs)}}));
}

Terms SymbolicGradients(const Forward& f) {
  const Node& node = f.node();
  Terms gradients = SymbolicGradientsAs(f, node.op(), f.xs());
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (!kInexact.Has(node.input(i).dtype())) gradients[i] = {};
  }
  // The lowering takes these as constants, so nothing can be traced back to them.
  const ops::Kernel* kernel = ops::FindKernel(node.op(), node.attrs());
  for (const ArgDef& arg : node.op_def().inputs) {
    if (kernel != nullptr && std::count(kernel->host_memory.begin(), kernel->host_memory.end(), arg.name) > 0)
      gradients[InputRange(node.op_def(), node.attrs(), arg.name).first] = {};
  }
  return gradients;
}

Terms InputGradients(const Forward& f) {
  const Rule rule = RuleOf(f);
  Terms gradients = rule.index() == 2 ? std::get<2>(rule)(f) : Terms();
  gradients.resize(f.node().num_inputs());
  for (int i = 0; i < f.node().num_inputs(); ++i) {
    if (!f.wants(i)) {
      gradients[i] = {};
    } else if (rule.index() == 1) {
      gradients[i] = std::get<1>(rule)(f, i);
    } else if (rule.index() == 0 && i == 0) {
      gradients[i] = std::get<0>(rule)(f);
    }
  }
  return gradients;
}

}  // namespace millrace::gradients

#include "passes/loop.h"

#include <algorithm>

namespace millrace::passes {

ir::ComputationPtr BuildCallee(const Values& operands,
                               FunctionRef<Values(ir::Builder&, const Values& parameters)> build) {
  ir::Builder builder;
  Values parameters;
  for (const Value operand : operands) parameters.push_back(builder.Parameter(operand->type));
  return builder.Finish(build(builder, parameters));
}

ir::ComputationPtr EditCallee(const ir::Computation& callee, const Values& operands, CalleeEdit edit) {
  return BuildCallee(operands, [&](ir::Builder& builder, const Values& parameters) {
    CalleeCopy copy = {builder, parameters};
    const auto copies_of = [&](std::span<const Instruction* const> sources) {
      Values values;
      for (const Instruction* source : sources) values.push_back(copy[source]);
      return values;
    };
    for (const auto& x : callee.instructions()) {
      builder.set_origin(x->origin);
      Value value = edit(*x, copy);
      if (!value && x->opcode == Opcode::kParameter) value = parameters[x->attributes.number];
      copy.copies.push_back(value ? value : builder.Copy(*x, copies_of(x->operands)));
    }
    return copies_of(callee.results());
  });
}

std::vector<bool> Loop::FindInvariants() const {
  std::vector<bool> is_invariant(body().size());
  for (const auto& x : body().instructions()) {
    // A check or a call must not run for a loop of no iterations: it might fail, or never end.
    is_invariant[x->id] =
        x->opcode == Opcode::kParameter
            ? x->attributes.number >= state_size()
            : x->type.dtype != DType::kInvalid &&
                  std::all_of(x->operands.begin(), x->operands.end(),
                              [&](const Instruction* y) { return bool{is_invariant[y->id]}; });
  }
  return is_invariant;
}

Copier Loop::OutwardCopier() const {
  Copier copier(body(), builder());
  for (size_t i = state_size(); i < x_->operands.size(); ++i) copier.Bind(body().parameters()[i], operand(i));
  return copier;
}

Values Loop::WithBody(const Values& more_operands, CalleeEdit edit) const {
  Values all = operands();
  all.insert(all.end(), more_operands.begin(), more_operands.end());
  const auto keep = [](const Instruction& /*x*/, const CalleeCopy& /*copy*/) { return Value(); };
  return builder().While(EditCallee(condition(), all, keep), EditCallee(body(), all, edit), all);
}

Values Loop::WithHoisted(const std::vector<const Instruction*>& values,
                         FunctionRef<Value(const Instruction*)> outside,
                         FunctionRef<Value(Value parameter, const CalleeCopy&)> inside) const {
  Values more;
  std::vector<std::optional<size_t>> parameter_of(body().size());
  for (const Instruction* value : values) {
    parameter_of[value->id] = x_->operands.size() + more.size();
    more.push_back(outside(value));
  }
  return WithBody(more, [&](const Instruction& x, const CalleeCopy& copy) {
    return parameter_of[x.id] ? inside(copy.parameters[*parameter_of[x.id]], copy) : Value();
  });
}

}  // namespace millrace::passes

#include "ops/lowerings/loop.h"

namespace millrace::ops {
namespace {

Values ParametersLike(Builder& builder, const Values& operands) {
  Values parameters;
  for (const Value operand : operands)
    parameters.push_back(builder.Parameter({operand.dtype(), operand.dims()}));
  return parameters;
}

}  // namespace

Values Repeat(Value steps, const Values& state, const Values& invariants,
              FunctionRef<Values(Value, const Values&, const Values&)> body) {
  Values operands = {ZerosLike(steps)};
  operands.insert(operands.end(), state.begin(), state.end());
  operands.insert(operands.end(), invariants.begin(), invariants.end());
  operands.push_back(steps);

  Builder condition;
  const Values tested = ParametersLike(condition, operands);
  const Values verdict = {tested.front() < tested.back()};

  Builder iteration;
  const Values arguments = ParametersLike(iteration, operands);
  const auto state_end = arguments.begin() + 1 + std::ssize(state);
  Values next =
      body(arguments[0], Values(arguments.begin() + 1, state_end), Values(state_end, arguments.end() - 1));
  next.insert(next.begin(), arguments[0] + 1);

  const Values results = steps.builder().While(condition.Finish(verdict), iteration.Finish(next), operands);
  return {results.begin() + 1, results.end()};
}

}  // namespace millrace::ops

#include "hlo/formulas.h"

namespace millrace::hlo {
namespace {

using ir::Builder;
using ir::Value;
using ir::Values;

Values ParametersLike(Builder& builder, const Values& operands) {
  Values parameters;
  for (const Value operand : operands)
    parameters.push_back(builder.Parameter({operand.dtype(), operand.dims()}));
  return parameters;
}

}  // namespace

int MantissaBits(DType dtype) {
  return dtype == DType::kF64 ? 52 : dtype == DType::kF32 ? 23 : dtype == DType::kF16 ? 10 : 7;
}

Value RoundHalfAway(Value x) {
  const Value even = Round(x);
  return Select(Equal(Abs(x - even), 0.5), x + 0.5 * Sign(x), even);
}

Value TakeFromRows(Value x, Value positions) {
  if (x.rank() == 1) return Gather(x, positions);
  const Value rows = Collapse(positions, 0, positions.rank() - 1);
  const bool is_small = IsFullyKnown(x.partial_dims()) && x.size() <= INT32_MAX;
  const DType index_type = is_small ? DType::kI32 : DType::kI64;
  const Value row_starts = x.builder().Iota(index_type, rows.partial_dims()) * x.partial_dim(-1);
  return Reshape(Gather(Flatten(x), row_starts + Cast(rows, index_type)), positions.partial_dims());
}

Values Repeat(Value steps, const Values& state, const Values& invariants, StepFunction body) {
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

}  // namespace millrace::hlo

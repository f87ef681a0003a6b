#include "ops/op_context.h"

#include "ops/state/node_state.h"

namespace millrace::ops {

Value OpContext::Input(InputName input) const {
  const Expression& expression = InputExpression(input);
  if (const auto* value = std::get_if<Value>(&expression)) return *value;
  if (std::holds_alternative<std::monostate>(expression)) throw UnknownShape();
  throw NotLowerable();
}

Value OpContext::Input(InputName input, int rank) const {
  if (std::holds_alternative<std::monostate>(InputExpression(input))) {
    const DType dtype = InputTypes(op_def(), attrs())[InputIndex(input)].dtype;
    if (kMovable.Has(dtype)) return builder().Parameter({dtype, Dims(rank, kUnknownDim)});
  }
  const Value value = Input(input);
  RequireRank(input, value.partial_dims(), rank);
  return value;
}

Values OpContext::InputList(std::string_view name) const {
  const ArgRange range = InputIndices(name);
  Values values;
  for (int index = range.first; index < range.last; ++index) values.push_back(Input(index));
  return values;
}

int64_t OpContext::KnownInt(InputName input) const {
  const Value value = Input(input);
  Require(value.size() == 1, "{} must be a scalar, got shape {}", NameOf(input), value.dims());
  return Known(value).IntAt(0);
}

Dims OpContext::KnownShape(InputName input) const {
  const Value value = Input(input);
  Require(value.rank() <= 1 && value.size() <= kMaxRank,
          "{} must be a vector of at most {} sizes, got shape {}", NameOf(input), kMaxRank, value.dims());
  try {
    Dims dims = Known(value).ToInts();
    ElementCount(dims);
    return dims;
  } catch (const UnknownShape&) {
    return Dims(value.size(), kUnknownDim);
  }
}

VariablePtr OpContext::InputVariable(InputName input) const {
  const Expression& expression = InputExpression(input);
  if (std::holds_alternative<std::monostate>(expression)) throw UnknownShape();
  const auto* handle = std::get_if<Tensor>(&expression);
  Require(handle != nullptr, "{} must be a variable", NameOf(input));
  return ObjectOf<Variable>(*handle);
}

VariablePtr OpContext::NodeState(const Tensor& initial) const {
  return device_.State(NodeStateKey(*this), initial);
}

void OpContext::SetOutput(int index, Expression output) const {
  Invariant(index >= 0 && index < num_outputs(), "a lowering sets only its own outputs");
  outputs_[index] = std::move(output);
}

}  // namespace millrace::ops

#include "passes/match.h"

#include <cmath>
#include <cstring>

#include "passes/subexpressions.h"

namespace millrace::passes {

bool IsView(Opcode opcode) { return opcode >= Opcode::kBroadcast && opcode <= Opcode::kReverse; }

Values OperandsOf(Value x) {
  Values operands(x->operands.size());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = x.operand(i);
  return operands;
}

Value WithOperands(Value x, const Values& operands) { return x.builder().Copy(*x.get(), operands); }

std::optional<double> SplatOf(const Instruction& x) {
  if (!x.is_constant || !(kReals | kBools).Has(x.type.dtype)) return std::nullopt;
  const Instruction* source = &x;
  while (IsView(source->opcode)) source = source->operands[0];
  const Tensor& literal = source->literal;
  if (literal.size() == 0 || literal.size() > kSmallElements) return std::nullopt;
  const size_t step = ElementSize(literal.dtype());
  if (std::memcmp(literal.bytes(), literal.bytes() + step, literal.byte_size() - step) != 0)
    return std::nullopt;
  const double number = literal.DoubleAt(0);
  if (IsInteger(literal.dtype()) && std::abs(number) >= 0x1p53) return std::nullopt;
  return number;
}

bool IsSplat(Value x, double number) {
  const std::optional<double> splat = SplatOf(*x.get());
  return splat == number && std::signbit(*splat) == std::signbit(number);
}

Dims LongAxes(const Dims& dims) {
  Dims axes;
  for (int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

Dims InverseOrder(const Dims& order) {
  Dims inverse(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

bool AnyInstruction(const ir::Computation& computation, FunctionRef<bool(const Instruction&)> test) {
  for (const auto& x : computation.instructions()) {
    if (test(*x)) return true;
    for (const ir::ComputationPtr& callee : x->attributes.callees) {
      if (AnyInstruction(*callee, test)) return true;
    }
  }
  return false;
}

}  // namespace millrace::passes

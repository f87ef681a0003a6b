#include "passes/match.h"

#include <algorithm>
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

bool IsSqueeze(Value x) {
  if (!Is(x, Opcode::kReshape)) return false;
  const Dims& from = x.operand(0).dims();
  return Pick(from, LongAxes(from)) == Pick(x.dims(), LongAxes(x.dims()));
}

bool KeepsOrder(const Dims& dims, const Dims& order) {
  const Dims sources = Pick(order, LongAxes(Pick(dims, order)));
  return std::is_sorted(sources.begin(), sources.end());
}

Dims RanksOf(const Dims& values) {
  Dims ranks;
  for (const int64_t value : values) {
    ranks.push_back(
        std::count_if(values.begin(), values.end(), [&](int64_t other) { return other < value; }));
  }
  return ranks;
}

Dims InverseOrder(const Dims& order) {
  Dims inverse(order.size());
  for (int64_t axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

std::optional<Margins> MarginsOf(Value x) {
  if (!Is(x, Opcode::kPad)) return std::nullopt;
  Margins margins;
  for (const ir::WindowDim& w : x->attributes.window) {
    if (w.pad_low < 0 || w.pad_high < 0 || w.base_dilation != 1) return std::nullopt;
    margins.low.push_back(w.pad_low);
    margins.high.push_back(w.pad_high);
  }
  return margins;
}

std::vector<const Instruction*> FindOutermost(const ir::Computation& computation,
                                              FunctionRef<bool(const Instruction&)> test) {
  std::vector<bool> is_read(computation.size());
  for (const Instruction* result : computation.results()) is_read[result->id] = true;
  std::vector<const Instruction*> outermost;
  for (size_t id = computation.size(); id-- > 0;) {
    const Instruction& x = computation[id];
    if (!is_read[id] && !ir::HasEffects(x)) continue;
    if (test(x)) {
      outermost.push_back(&x);
    } else {
      for (const Instruction* operand : x.operands) is_read[operand->id] = true;
    }
  }
  std::reverse(outermost.begin(), outermost.end());
  return outermost;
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

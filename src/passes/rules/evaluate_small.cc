#include <algorithm>

#include "ir/interpreter.h"
#include "passes/rules.h"
#include "passes/subexpressions.h"

namespace millrace::passes {
namespace {

bool IsSmall(const Instruction* x) { return x->type.size() <= kSmallElements; }

// The forms that constants keep.
bool IsSettled(const Instruction* x) {
  return x->literal || x->opcode == Opcode::kIota ||
         (x->opcode == Opcode::kBroadcast && x->operands[0]->literal);
}

// Whether the interpreter's time goes by the size of the result alone.
bool PicksElements(Opcode opcode) {
  return opcode == Opcode::kSlice || opcode == Opcode::kDynamicSlice || opcode == Opcode::kGather;
}

bool IsCheap(const Instruction& x) {
  // Shares the buffer, whatever its size.
  if (x.opcode == Opcode::kReshape && x.operands[0]->literal) return true;
  int64_t taps = 1;
  for (const ir::WindowDim& w : x.attributes.window) {
    taps = std::min(taps * std::min(w.size, kSmallElements + 1), kSmallElements + 1);
  }
  return IsSmall(&x) && taps <= kSmallElements &&
         std::all_of(x.operands.begin(), x.operands.end(), [&](const Instruction* operand) {
           return (operand->literal && PicksElements(x.opcode)) || (IsSettled(operand) && IsSmall(operand));
         });
}

Tensor Materialize(const Instruction& x) {
  std::vector<Tensor> operands;
  for (const Instruction* operand : x.operands) operands.push_back(Materialize(*operand));
  return ir::Evaluate(x, operands);
}

}  // namespace

Replacement EvaluateSmall(Value x, const Surroundings& /*around*/) {
  if (!x.is_constant() || Is(x, Opcode::kCheck) || IsSettled(x.get()) || Is(x, Opcode::kBroadcast)) return {};
  return IsCheap(*x.get()) ? x.builder().Constant(Materialize(*x.get())) : Value();
}

}  // namespace millrace::passes

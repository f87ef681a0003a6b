#include "passes/pipeline.h"
#include "passes/rules.h"

namespace millrace::passes {
namespace {

bool IsArithmetic(const Instruction& x) {
  if (x.opcode == Opcode::kScatter) return x.attributes.combiner != ir::Combiner::kReplace;
  return ir::IsUnary(x.opcode) || ir::IsBinary(x.opcode) || x.opcode == Opcode::kIota ||
         (x.opcode >= Opcode::kReduce && x.opcode <= Opcode::kTopK);
}

DType GivenType(const Instruction& x) { return x.operands.empty() ? x.type.dtype : x.operand_type(0).dtype; }

// The low bits of a sum of products depend only on the low bits of its factors, so a wider or a signed type
// wraps to the same integers.
DType WorkingType(const Instruction& x) {
  const DType dtype = GivenType(x);
  if (IsInteger(dtype) && (x.opcode == Opcode::kDot || x.opcode == Opcode::kConvolution)) {
    return ElementSize(dtype) == 8 ? DType::kI64 : DType::kI32;
  }
  return IsArithmetic(x) ? AccumulatorType(dtype) : dtype;
}

bool IsNarrow(const Instruction& x) { return WorkingType(x) != GivenType(x); }

Replacement Widen(Value x, const Surroundings& /*around*/) {
  if (!IsNarrow(*x.get())) return {};
  const DType wide = WorkingType(*x.get());
  if (Is(x, Opcode::kIota)) return Cast(x.builder().Iota(wide, x.dims(), x->axis()), x.dtype());
  Values operands = OperandsOf(x);
  for (Value& operand : operands) {
    if (operand.dtype() == GivenType(*x.get())) operand = Cast(operand, wide);
  }
  return Cast(WithOperands(x, operands), x.dtype());
}

}  // namespace

ir::ComputationPtr WidenHalves(ir::ComputationPtr computation) {
  if (!AnyInstruction(*computation, [](const Instruction& x) { return IsNarrow(x); })) return computation;
  return Rewrite(std::move(computation), FirstOf<DelayBroadcasts, EvaluateSmall, Widen>);
}

}  // namespace millrace::passes

#include <algorithm>

#include "passes/rules.h"

namespace millrace::passes {
namespace {

bool IsEmpty(const Instruction* x) { return Contains(x->type.dims, 0); }

Value IdentityOfReduction(Value x) {
  ir::Builder& builder = x.builder();
  const Value none = builder.Constant(Tensor(x.dtype(), {0}));
  return BroadcastTo(builder.Constant(builder.Evaluate(Reduce(none, x->attributes.combiner, {0}))), x.dims());
}

}  // namespace

Replacement DropEmptyWork(Value x, const Surroundings& /*around*/) {
  if (IsEmpty(x.get())) return x.builder().Constant(Tensor(x.dtype(), x.dims()));
  if (std::none_of(x->operands.begin(), x->operands.end(), IsEmpty)) return {};
  switch (x->opcode) {
    case Opcode::kReduce:
    case Opcode::kReduceWindow: return IdentityOfReduction(x);
    case Opcode::kGather:
    case Opcode::kSelectAndScatter:
    case Opcode::kDot:
    case Opcode::kConvolution: return ZerosLike(x);
    case Opcode::kPad: return BroadcastTo(x.operand(1), x.dims());
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kScatter: return x.operand(0);
    case Opcode::kConcatenate: {
      Values parts = OperandsOf(x);
      std::erase_if(parts, [](Value part) { return IsEmpty(part.get()); });
      return Concat(parts, x->axis());
    }
    default: return {};
  }
}

}  // namespace millrace::passes

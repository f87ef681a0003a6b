#include <algorithm>

#include "passes/rules.h"

namespace millrace::passes {

// Each element is computed from the same numbers as before, only fewer times.
Replacement DelayBroadcasts(Value x, const Surroundings& /*around*/) {
  if (!ir::IsElementwise(x->opcode)) return {};
  // The axes along which some operand varies.
  Dims varying;
  for (const Instruction* operand : x->operands) {
    if (operand->opcode != Opcode::kBroadcast) return {};
    for (const int64_t axis : Pick(operand->attributes.dimensions, LongAxes(operand->operand_type(0).dims))) {
      if (!Contains(varying, axis)) varying.push_back(axis);
    }
  }
  std::sort(varying.begin(), varying.end());
  const Dims dims = Pick(x.dims(), varying);
  if (ElementCount(dims) >= x.size()) return {};

  Values operands = OperandsOf(x);
  for (Value& operand : operands) {
    const Value source = operand.operand(0);
    const Dims long_axes = LongAxes(source.dims());
    Dims axes = Pick(operand->attributes.dimensions, long_axes);
    for (int64_t& axis : axes) axis = std::find(varying.begin(), varying.end(), axis) - varying.begin();
    operand = BroadcastInDim(Reshape(source, Pick(source.dims(), long_axes)), dims, axes);
  }
  return BroadcastInDim(WithOperands(x, operands), x.dims(), varying);
}

}  // namespace millrace::passes

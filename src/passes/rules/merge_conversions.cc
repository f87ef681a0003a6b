#include "passes/rules.h"

namespace millrace::passes {
namespace {

// Whether a value converts further just as it would have from `from`. An integer that has become a float does
// not: out of range it would have wrapped, and now gives the lowest value.
bool LosesNothing(DType from, DType to) {
  if (from == DType::kBool) return true;
  if (ElementSize(to) <= ElementSize(from)) return false;
  if (IsInteger(from)) return IsInteger(to) && (IsSigned(to) || !IsSigned(from));
  return (IsFloat(from) && IsFloat(to)) || (IsComplex(from) && IsComplex(to));
}

}  // namespace

Replacement MergeConversions(Value x, const Surroundings& /*around*/) {
  if (!Is(x, Opcode::kConvert) && !Is(x, Opcode::kBitcast)) return {};
  const Value middle = x.operand(0);
  if (middle.dtype() == x.dtype()) return middle;
  if (!Is(middle, x->opcode)) return {};
  const Value source = middle.operand(0);
  if (Is(x, Opcode::kBitcast)) return Bitcast(source, x.dtype());
  return LosesNothing(source.dtype(), middle.dtype()) ? Cast(source, x.dtype()) : Value();
}

}  // namespace millrace::passes

#include <cmath>
#include <limits>

#include "passes/rules.h"

namespace millrace::passes {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Whether `x op operand` is x. Complex numbers have no splats here: (inf, 0) * (1, 0) is (inf, NaN).
bool IsNeutral(Opcode opcode, Value operand) {
  switch (opcode) {
    // -0 + 0 is +0, so of the floats only -0 is neutral. Subtracting +0 adds -0.
    case Opcode::kAdd: return IsSplat(operand, IsFloat(operand.dtype()) ? -0.0 : 0.0);
    case Opcode::kSubtract:
    case Opcode::kOr:
    case Opcode::kXor:
    case Opcode::kShiftLeft:
    case Opcode::kShiftRightArithmetic:
    case Opcode::kShiftRightLogical: return IsSplat(operand, 0);
    case Opcode::kMultiply:
    case Opcode::kDivide:
    case Opcode::kPower: return IsSplat(operand, 1);
    case Opcode::kAnd: return IsSplat(operand, operand.dtype() == DType::kBool ? 1 : -1);
    // A NaN goes through either way.
    case Opcode::kMaximum: return IsSplat(operand, -kInfinity);
    case Opcode::kMinimum: return IsSplat(operand, kInfinity);
    default: return false;
  }
}

// Whether `x op operand` is the operand. Never for a float, since NaN * 0 is NaN.
bool IsAbsorbing(Opcode opcode, Value operand) {
  if (opcode == Opcode::kOr) return operand.dtype() == DType::kBool && IsSplat(operand, 1);
  return (opcode == Opcode::kAnd || opcode == Opcode::kMultiply) && !IsFloat(operand.dtype()) &&
         IsSplat(operand, 0);
}

bool IsIdempotent(Opcode opcode) {
  return opcode == Opcode::kMaximum || opcode == Opcode::kMinimum || opcode == Opcode::kAnd ||
         opcode == Opcode::kOr;
}

bool IsCommutative(Opcode opcode) {
  return IsIdempotent(opcode) || opcode == Opcode::kAdd || opcode == Opcode::kMultiply ||
         opcode == Opcode::kXor;
}

// sqrt gives NaN at -inf and -0 at -0, where pow gives inf and +0.
Value HalfPower(Value base) { return Select(Equal(base, -kInfinity), kInfinity, Abs(Sqrt(base))); }

// Each agrees with pow at NaN, the infinities and the zeros, rounds at most three times, and leaves the range
// on the way only where the result does.
Value CheaperPower(Value base, double exponent) {
  if (exponent == 0) return FullLike(base, 1);
  if (exponent == 2) return base * base;
  if (exponent == 3) return base * base * base;
  if (!IsFloat(base.dtype())) return {};
  if (exponent == -1) return 1 / base;
  if (exponent == 0.5) return HalfPower(base);
  if (kHalves.Has(base.dtype())) return {};
  if (exponent == -2) return 1 / base / base;
  if (exponent == -0.5) return 1 / HalfPower(base);
  if (exponent == 1.5) return HalfPower(base) * Abs(base);
  if (exponent == -1.5) return 1 / HalfPower(base) / Abs(base);
  return {};
}

// Then multiplying by the reciprocal is the same real operation. Within 2^14, both are normal in every dtype.
bool IsModestPowerOfTwo(double number) {
  int exponent = 0;
  return std::abs(std::frexp(number, &exponent)) == 0.5 && std::abs(exponent - 1) <= 14;
}

Value SimplifyBinary(Value x) {
  const Opcode opcode = x->opcode;
  const Value a = x.operand(0);
  const Value b = x.operand(1);
  if (Same(a, b) && IsIdempotent(opcode)) return a;
  if (IsNeutral(opcode, b)) return a;
  if (IsAbsorbing(opcode, b)) return b;
  if (IsCommutative(opcode) && IsNeutral(opcode, a)) return b;
  if (IsAbsorbing(opcode, a)) return a;
  // Subtraction is defined as adding the negation.
  if (opcode == Opcode::kAdd && Is(b, Opcode::kNegate)) return a - b.operand(0);
  if (opcode == Opcode::kAdd && Is(a, Opcode::kNegate)) return b - a.operand(0);
  if (opcode == Opcode::kSubtract && Is(b, Opcode::kNegate)) return a + b.operand(0);
  if (opcode == Opcode::kMultiply && Is(a, Opcode::kNegate) && IsFloat(x.dtype())) {
    if (const std::optional<double> factor = SplatOf(*b.get())) return a.operand(0) * -*factor;
  }
  if (opcode != Opcode::kPower && opcode != Opcode::kDivide) return {};
  const std::optional<double> number = SplatOf(*b.get());
  if (!number) return {};
  if (opcode == Opcode::kPower) return CheaperPower(a, *number);
  if (kUnsigned.Has(x.dtype()) && IsModestPowerOfTwo(*number))
    return ShiftRightLogical(a, std::ilogb(*number));
  return IsFloat(x.dtype()) && IsModestPowerOfTwo(*number) ? a * (1 / *number) : Value();
}

Value SimplifySelect(Value condition, Value if_true, Value if_false) {
  if (const std::optional<double> known = SplatOf(*condition.get())) return *known != 0 ? if_true : if_false;
  if (Same(if_true, if_false)) return if_true;
  return Is(condition, Opcode::kNot) ? Select(condition.operand(0), if_false, if_true) : Value();
}

}  // namespace

Replacement SimplifyArithmetic(Value x, const Surroundings& /*around*/) {
  if (ir::IsBinary(x->opcode)) return SimplifyBinary(x);
  if (x->operands.empty()) return {};
  const Value a = x.operand(0);
  switch (x->opcode) {
    case Opcode::kNegate:
    case Opcode::kNot: return Is(a, x->opcode) ? a.operand(0) : Value();
    case Opcode::kReal: return Is(a, Opcode::kComplex) ? a.operand(0) : Value();
    case Opcode::kImag: return Is(a, Opcode::kComplex) ? a.operand(1) : Value();
    case Opcode::kSelect: return SimplifySelect(a, x.operand(1), x.operand(2));
    // There is nothing to combine with.
    case Opcode::kReduce: return x.size() == a.size() ? Reshape(a, x.dims()) : Value();
    case Opcode::kScan: return x.dim(x->axis()) == 1 ? a : Value();
    default: return {};
  }
}

}  // namespace millrace::passes

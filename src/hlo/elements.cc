#include <cmath>

#include "hlo/formulas.h"
#include "hlo/operations.h"

namespace millrace::hlo {
namespace {

using ir::Opcode;

int BitsOf(DType dtype) { return static_cast<int>(8 * ElementSize(dtype)); }

// 2^count - 1, which for 64 is -1.
int64_t LowBits(int64_t count) { return count == 0 ? 0 : static_cast<int64_t>(UINT64_MAX >> (64 - count)); }

// The signed integer of the same size.
DType IntegerLike(DType dtype) {
  switch (BitsOf(dtype)) {
    case 8: return DType::kI8;
    case 16: return DType::kI16;
    case 32: return DType::kI32;
    default: return DType::kI64;
  }
}

Value BitPattern(Value x) { return Bitcast(x, IntegerLike(x.dtype())); }

}  // namespace

Value Unary(Opcode opcode, Value x) {
  if (opcode == Opcode::kReal && IsFloat(x.dtype())) return x;
  if (opcode == Opcode::kImag && IsFloat(x.dtype())) return ZerosLike(x);
  return ir::Unary(opcode, x);
}

Value Binary(Opcode opcode, Value a, Value b) {
  if (a.dtype() == DType::kBool) {
    if (opcode == Opcode::kAdd || opcode == Opcode::kMaximum) return a | b;
    if (opcode == Opcode::kMultiply || opcode == Opcode::kMinimum) return a & b;
  }
  return ir::Binary(opcode, a, b);
}

Value Convert(Value x, DType dtype) {
  if (!kInexact.Has(x.dtype()) || !IsInteger(dtype)) return Cast(x, dtype);
  x = Cast(x, AccumulatorType(RealPartType(x.dtype())));
  const int bits = BitsOf(dtype) - (IsSigned(dtype) ? 1 : 0);
  const double limit = std::ldexp(1.0, bits);
  const Value inside = Cast(Maximum(Select(IsNan(x), 0, x), IsSigned(dtype) ? -limit : 0), dtype);
  return Select(x >= limit, LowBits(bits), inside);
}

Value BitcastConvert(Value x, DType dtype) {
  const int from = BitsOf(x.dtype());
  const int to = BitsOf(dtype);
  if (from == to) return Bitcast(x, dtype);
  Require(kReals.Has(x.dtype()) && kReals.Has(dtype), "cannot bitcast {} to {}", x.dtype(), dtype);
  const DType wide = IntegerLike(from > to ? x.dtype() : dtype);
  const int narrow = std::min(from, to);
  const int parts = BitsOf(wide) / narrow;
  const Value shifts = x.builder().Iota(wide, {parts}) * narrow;
  if (from > to) {
    return Bitcast(Cast(ShiftRightLogical(ExpandDims(BitPattern(x), -1), shifts), IntegerLike(dtype)), dtype);
  }
  Require(x.dim(-1) == parts, "a bitcast of {} to {} needs a last axis of {}", x->type, dtype, parts);
  const Value placed = ShiftLeft(Cast(BitPattern(x), wide) & LowBits(narrow), shifts);
  return Bitcast(ir::Reduce(placed, ir::Combiner::kOr, {-1}), dtype);
}

Value TotalOrderKey(Value x) {
  if (!IsFloat(x.dtype())) return x;
  const Value bits = BitPattern(x);
  return Select(bits < 0, bits ^ LowBits(BitsOf(x.dtype()) - 1), bits);
}

Value ReducePrecision(Value x, int64_t exponent_bits, int64_t mantissa_bits) {
  Require(IsFloat(x.dtype()) && exponent_bits >= 1 && mantissa_bits >= 0,
          "cannot reduce {} to {} exponent and {} mantissa bits", x.dtype(), exponent_bits, mantissa_bits);
  const int own_mantissa = MantissaBits(x.dtype());
  const int own_exponent = BitsOf(x.dtype()) - 1 - own_mantissa;
  Value bits = BitPattern(x);
  if (const int64_t lost = own_mantissa - mantissa_bits; lost > 0) {
    bits = (bits + LowBits(lost - 1) + (ShiftRightLogical(bits, lost) & 1)) & ~LowBits(lost);
  }
  if (exponent_bits < own_exponent) {
    const int64_t infinity = LowBits(own_exponent) << own_mantissa;
    const Value exponent = ShiftRightLogical(bits & infinity, own_mantissa) - LowBits(own_exponent - 1);
    const Value sign = bits & ~LowBits(own_exponent + own_mantissa);
    const int64_t largest = LowBits(exponent_bits - 1);
    bits = Select(exponent > largest, sign | infinity, Select(exponent <= -largest, sign, bits));
  }
  return Select(IsNan(x), x, Bitcast(bits, x.dtype()));
}

}  // namespace millrace::hlo

#include "ops/lowerings/elementwise.h"

namespace millrace::ops {

Value Clip(Value x, Value low, Value high) {
  if (!IsComplex(x.dtype())) return Maximum(Minimum(x, high), low);
  return Complex(Clip(Real(x), Real(low), Real(high)), Clip(Imag(x), Imag(low), Imag(high)));
}

Value HighestOf(Builder& builder, DType dtype) {
  switch (dtype) {
    case DType::kF16: return builder.Full(dtype, {}, 0x1.ffcp15);
    case DType::kBF16: return builder.Full(dtype, {}, 0x1.fep127);
    case DType::kF32: return builder.Full(dtype, {}, std::numeric_limits<float>::max());
    case DType::kF64: return builder.Full(dtype, {}, std::numeric_limits<double>::max());
    default: return builder.Full(dtype, {}, UINT64_MAX >> (64 - 8 * ElementSize(dtype) + IsSigned(dtype)));
  }
}

Value LowestOf(Builder& builder, DType dtype) {
  const Value highest = HighestOf(builder, dtype);
  return IsFloat(dtype) ? -highest : ~highest;
}

Value InputShapedLike(const OpContext& op, InputName input, Value model) {
  const Value x = op.Input(input);
  if (!MergeDims(x.partial_dims(), model.partial_dims())) {
    Fail(Code::kInvalidArgument, "{} must have shape {}, got {}", op.NameOf(input), model.partial_dims(),
         x.partial_dims());
  }
  return x;
}

Value AlignLeft(Value x, int rank) { return Reshape(x, x.partial_dims() + Dims(rank - x.rank(), 1)); }

void CheckDivisor(Value divisor) {
  if (IsInteger(divisor.dtype())) {
    Check(NotEqual(divisor, 0), Code::kInvalidArgument, "Integer division by zero");
  }
}

}  // namespace millrace::ops

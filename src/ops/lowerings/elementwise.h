#pragma once

#include <limits>

#include "ops/op_context.h"

namespace millrace::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// 16-bit floats as float32, so that a formula of several steps rounds to 16 bits only once.
inline Value Widen(Value x) { return Cast(x, AccumulatorType(x.dtype())); }

// A quantized value as the integers that store it; any other as it is.
inline Value AsStorage(Value x) { return Bitcast(x, StorageType(x.dtype())); }

// Unlike Clamp, gives `low` where the bounds cross. Clips each part of a complex number by itself.
Value Clip(Value x, Value low, Value high);

// The least or greatest finite number of a real dtype.
Value LowestOf(Builder& builder, DType dtype);
Value HighestOf(Builder& builder, DType dtype);

// The input, which must have the shape of `model`.
Value InputShapedLike(const OpContext& op, InputName input, Value model);

// Gives a value of lower rank axes of size 1 at its end, so that it broadcasts along the leading axes.
Value AlignLeft(Value x, int rank);

// For an integer divisor, fails the run where it is zero.
void CheckDivisor(Value divisor);

// Lowerings made from a primitive or a formula.

template <Opcode kOpcode>
Value UnaryOp(OpContext& op) {
  return Unary(kOpcode, op.Input(0));
}

template <Opcode kOpcode>
Value BinaryOp(OpContext& op) {
  return Binary(kOpcode, op.Input(0), op.Input(1));
}

template <Value (*kFormula)(Value)>
Value UnaryFormula(OpContext& op) {
  const Value x = op.Input(0);
  return Cast(kFormula(Widen(x)), x.dtype());
}

template <Value (*kFormula)(Value, Value)>
Value BinaryFormula(OpContext& op) {
  const Value x = op.Input(0);
  return Cast(kFormula(Widen(x), Widen(op.Input(1))), x.dtype());
}

// The two inputs of a gradient op do not broadcast.
template <Value (*kFormula)(Value, Value)>
Value GradientFormula(OpContext& op) {
  InputShapedLike(op, 1, op.Input(0));
  return BinaryFormula<kFormula>(op);
}

}  // namespace millrace::ops

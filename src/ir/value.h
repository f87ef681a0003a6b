#pragma once

#include <concepts>
#include <span>
#include <string>
#include <vector>

#include "ir/computation.h"

namespace millrace::ir {

class Builder;

// Thrown on asking for a size that is not known yet, which happens only in shape inference. It is no error:
// the op's result shapes are then unknown.
struct UnknownShape {};

// A handle to an instruction in a builder.
class Value {
 public:
  Value() = default;
  Value(Builder* builder, const Instruction* instruction) : builder_(builder), instruction_(instruction) {}

  explicit operator bool() const { return instruction_ != nullptr; }
  Builder& builder() const { return *builder_; }
  const Instruction* get() const { return instruction_; }
  const Instruction* operator->() const { return instruction_; }
  Value operand(size_t index) const { return {builder_, instruction_->operands[index]}; }
  bool is_constant() const { return instruction_->is_constant; }

  DType dtype() const { return instruction_->type.dtype; }
  int rank() const { return instruction_->type.rank(); }

  // These throw UnknownShape rather than give kUnknownDim, so arithmetic on them is safe. A negative axis
  // counts from the end, and one out of range is INVALID_ARGUMENT.
  const Dims& dims() const;
  int64_t dim(int axis) const;
  int64_t size() const { return ElementCount(dims()); }

  // These may give kUnknownDim. A lowering that only passes sizes along uses them, and so infers more shapes.
  const Dims& partial_dims() const { return instruction_->type.dims; }
  int64_t partial_dim(int axis) const { return partial_dims()[CanonicalAxis(axis, rank())]; }

 private:
  Builder* builder_ = nullptr;
  const Instruction* instruction_ = nullptr;
};

using Values = std::vector<Value>;

// A value, or a number that takes the dtype of the value beside it.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  template <std::integral T>
  Operand(T number) : integer_(static_cast<int64_t>(number)), is_integer_(true) {}
  template <std::floating_point T>
  Operand(T number) : real_(number) {}

  Value value() const { return value_; }
  // The value, or the number as a scalar constant of `dtype`.
  Value In(Builder& builder, DType dtype) const;

 private:
  Value value_;
  double real_ = 0;
  int64_t integer_ = 0;
  bool is_integer_ = false;
};

// Everything below throws INVALID_ARGUMENT on a wrong dtype, shape or axis, and takes negative axes.

// Elementwise. Operands broadcast by NumPy's rule and must have one dtype. ir/opcode.h gives the edge cases.

Value Unary(Opcode opcode, Value x);
Value Binary(Opcode opcode, Operand a, Operand b);

#define MILLRACE_UNARY(name, text, dtypes) \
  inline Value name(Value x) { return Unary(Opcode::k##name, x); }
#define MILLRACE_BINARY(name, text, dtypes) \
  inline Value name(Operand a, Operand b) { return Binary(Opcode::k##name, a, b); }
MILLRACE_UNARY_OPCODES(MILLRACE_UNARY)
MILLRACE_BINARY_OPCODES(MILLRACE_BINARY)
MILLRACE_COMPARE_OPCODES(MILLRACE_BINARY)
#undef MILLRACE_UNARY
#undef MILLRACE_BINARY

inline Value operator-(Value x) { return Negate(x); }
inline Value operator~(Value x) { return Not(x); }
inline Value operator+(Operand a, Operand b) { return Add(a, b); }
inline Value operator-(Operand a, Operand b) { return Subtract(a, b); }
inline Value operator*(Operand a, Operand b) { return Multiply(a, b); }
inline Value operator/(Operand a, Operand b) { return Divide(a, b); }
inline Value operator%(Operand a, Operand b) { return Remainder(a, b); }
inline Value operator&(Operand a, Operand b) { return And(a, b); }
inline Value operator|(Operand a, Operand b) { return Or(a, b); }
inline Value operator^(Operand a, Operand b) { return Xor(a, b); }
inline Value operator<(Operand a, Operand b) { return Less(a, b); }
inline Value operator<=(Operand a, Operand b) { return LessEqual(a, b); }
inline Value operator>(Operand a, Operand b) { return Less(b, a); }
inline Value operator>=(Operand a, Operand b) { return LessEqual(b, a); }

// At least one of the two choices must be a Value.
Value Select(Value condition, Operand if_true, Operand if_false);
inline Value Clamp(Value x, Operand low, Operand high) { return Minimum(Maximum(x, low), high); }
inline Value IsNan(Value x) { return NotEqual(x, x); }
// Leaves a real value as it is.
Value Conjugate(Value x);
// By the rules of base/convert.h.
Value Cast(Value x, DType dtype);
// The same bits as another dtype of the same size.
Value Bitcast(Value x, DType dtype);
Value FullLike(Value x, Operand value);
Value ZerosLike(Value x);

// Data movement, for every dtype.

// Operand axis i becomes result axis axes[i]; those must ascend. Axes of size 1 stretch.
Value BroadcastInDim(Value x, const Dims& dims, const Dims& axes);
// By NumPy's rule.
Value BroadcastTo(Value x, const Dims& dims);
// The sizes are taken as they are: -1 is kUnknownDim, not a size to be worked out.
Value Reshape(Value x, const Dims& dims);
Value ExpandDims(Value x, int axis);
// Removes an axis of size 1.
Value Squeeze(Value x, int axis);
// Joins the axes in [first, last) into one.
Value Collapse(Value x, int first, int last);
inline Value Flatten(Value x) { return Collapse(x, 0, x.rank()); }
// Result axis i is operand axis order[i].
Value Transpose(Value x, const Dims& order);
Value MoveAxis(Value x, int from, int to);
// counts[i] elements from starts[i], in positive steps (1 if none are given).
Value Slice(Value x, const Dims& starts, const Dims& counts, Dims strides = {});
Value SliceAxis(Value x, int axis, int64_t start, int64_t count, int64_t stride = 1);
Value Reverse(Value x, const Dims& axes);
// Negative padding crops. `interior` elements go between neighbours.
Value Pad(Value x, Operand fill, const Dims& low, const Dims& high, const Dims& interior = {});
Value PadAxis(Value x, Operand fill, int axis, int64_t low, int64_t high);
Value Concat(const Values& parts, int axis);
Value Stack(const Values& parts, int axis);
// The starts are int32 or int64 scalars, and are clamped so that the block fits.
Value DynamicSlice(Value x, const Values& starts, const Dims& sizes);
Value DynamicUpdateSlice(Value x, Value update, const Values& starts);
// NumPy's take: the axis is replaced by the axes of `indices`. Indices are clamped; an empty axis gives
// zeros.
Value Gather(Value x, Value indices, int axis = 0);
// For i in order: x[indices[i]] = combine(x[indices[i]], updates[i]). An index out of range is skipped.
// `indices` may have any shape, which must begin that of `updates`.
Value Scatter(Value x, Value indices, Value updates, Combiner combiner);

// Reductions. One over no elements gives the combiner's identity, which for maximum is -inf or the lowest
// integer. Sums and products of 16-bit floats are kept in float32 until the end.

inline constexpr bool kKeepDims = true;
// An axis may be named more than once.
Value Reduce(Value x, Combiner combiner, const Dims& axes, bool keep_dims = false);
inline Value ReduceSum(Value x, const Dims& axes, bool keep_dims = false) {
  return Reduce(x, Combiner::kAdd, axes, keep_dims);
}
inline Value ReduceMax(Value x, const Dims& axes, bool keep_dims = false) {
  return Reduce(x, Combiner::kMaximum, axes, keep_dims);
}
inline Value ReduceMin(Value x, const Dims& axes, bool keep_dims = false) {
  return Reduce(x, Combiner::kMinimum, axes, keep_dims);
}
inline Value ReduceAll(Value x, Combiner combiner) { return Reduce(x, combiner, AxisRange(0, x.rank())); }
// Running results along an axis, each including its own element.
Value Scan(Value x, Combiner combiner, int axis);
// Padding and the gaps of a base dilation count as the combiner's identity.
Value ReduceWindow(Value x, Combiner combiner, Window window);
// Zeros in the shape of x, with each element of `source` added where its window of x has its first maximum.
Value SelectAndScatter(Value x, Value source, Window window);
// The int32 indices of the k largest elements along the last axis, largest first. NaN counts as the largest,
// and equal elements keep their order.
Value TopK(Value x, int64_t k);

// Products and transforms.

// [..., m, k] times [..., k, n]; the leading axes broadcast.
Value MatMul(Value left, Value right);
// Input [batch, spatial..., channels] and kernel [spatial..., channels / groups, outputs], with 1 to 3
// spatial axes. The window's sizes are taken from the kernel. Padding is zeros.
Value Convolve(Value input, Value kernel, Window window, int64_t groups = 1);
// Along the last axis; the inverse kinds divide by the length. `length` is for kInverseReal alone.
Value Fft(Value x, FftKind kind, int64_t length = 0);
// uint32[blocks, 4]: Philox 4x32-10 of key uint32[2], at counter uint32[4] (low word first) plus the row.
Value Philox(Value key, Value counter, int64_t blocks);

// Fails the run unless every element of `holds` is true. In `message`, each {} stands for the next detail:
// its failing element if it has the shape of `holds`, and else a summary of it. {index} is the failing
// position. Text from a model goes in a detail, never in the message.
void Check(Value holds, Code code, std::string message, const Values& details = {});

}  // namespace millrace::ir

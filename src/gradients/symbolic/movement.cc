// The gradients of the instructions that move elements.

#include "gradients/symbolic/reverse_mode.h"

namespace millrace::gradients {
namespace {

using namespace ir;

Value BroadcastGradient(Value y, Value dy) {
  const Value x = y.operand(0);
  Dims kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) != 1) kept.push_back(y->attributes.dimensions[axis]);
  }
  return Reshape(ReduceSum(dy, OtherAxes(kept, y.rank())), x.dims());
}

Value TransposeGradient(Value y, Value dy) {
  Dims inverse(y.rank());
  for (int axis = 0; axis < y.rank(); ++axis) inverse[y->attributes.dimensions[axis]] = axis;
  return Transpose(dy, inverse);
}

Value SliceGradient(Value y, Value dy) {
  const Dims& starts = y->attributes.dimensions;
  Dims after, gaps;
  for (int axis = 0; axis < y.rank(); ++axis) {
    const int64_t stride = y.dim(axis) > 1 ? y->attributes.strides[axis] : 1;
    after.push_back(y.operand(0).dim(axis) - starts[axis] - (y.dim(axis) - 1) * stride - 1);
    gaps.push_back(stride - 1);
  }
  return Pad(dy, 0, starts, after, gaps);
}

Value PadGradient(Value y, Value dy, int operand) {
  const Value x = y.operand(0);
  Builder& builder = y.builder();
  if (operand == 1) {
    const Values marks = {builder.Zeros(DType::kBool, x.dims()), builder.Full(DType::kBool, {}, 1)};
    return ReduceAll(Select(builder.Copy(*y.get(), marks), dy, 0), Combiner::kAdd);
  }
  Dims low, high, strides;
  for (const WindowDim& w : y->attributes.window) {
    low.push_back(-w.pad_low);
    high.push_back(-w.pad_high);
    strides.push_back(w.base_dilation);
  }
  return Slice(Pad(dy, 0, low, high), Dims(x.rank()), x.dims(), strides);
}

Value ConcatenateGradient(Value y, Value dy, int operand) {
  int64_t start = 0;
  for (int i = 0; i < operand; ++i) start += y.operand(i).dim(y->axis());
  return SliceAxis(dy, y->axis(), start, y.operand(operand).dim(y->axis()));
}

// The last operands of a dynamic slice or update.
Values StartsOf(Value y) {
  Values starts;
  for (size_t i = y->operands.size() - y.rank(); i < y->operands.size(); ++i) starts.push_back(y.operand(i));
  return starts;
}

Value GatherGradient(Value y, Value dy) {
  const Value x = y.operand(0);
  const int axis = y->axis();
  const Value indices = Clamp(Cast(y.operand(1), DType::kI64), 0, x.dim(axis) - 1);
  const Value rows = MoveAxis(Collapse(dy, axis, axis + indices.rank()), axis, 0);
  const Value zeros = y.builder().Zeros(x.dtype(), Dims{x.dim(axis)} + rows.dims().from(1));
  return MoveAxis(Scatter(zeros, Flatten(indices), rows, Combiner::kAdd), 0, axis);
}

}  // namespace

Value MovementGradient(Value y, Value dy, int operand) {
  using enum Opcode;
  const Value x = y.operand(operand);
  switch (y->opcode) {
    case kBroadcast: return BroadcastGradient(y, dy);
    case kReshape: return Reshape(dy, x.dims());
    case kTranspose: return TransposeGradient(y, dy);
    case kSlice: return SliceGradient(y, dy);
    case kReverse: return Reverse(dy, y->attributes.dimensions);
    case kPad: return PadGradient(y, dy, operand);
    case kConcatenate: return ConcatenateGradient(y, dy, operand);
    case kDynamicSlice: return DynamicUpdateSlice(ZerosLike(x), dy, StartsOf(y));
    case kDynamicUpdateSlice:
      return operand == 0 ? DynamicUpdateSlice(dy, ZerosLike(y.operand(1)), StartsOf(y))
                          : DynamicSlice(dy, StartsOf(y), x.dims());
    case kGather: return GatherGradient(y, dy);
    default: FailWithoutGradient(y);
  }
}

}  // namespace millrace::gradients

#include <algorithm>

#include "passes/rules.h"

namespace millrace::passes {
namespace {

// Works if each axis along which the broadcast varies is still one whole axis afterwards.
Value ReshapedBroadcast(Value broadcast, const Dims& dims) {
  const Value source = broadcast.operand(0);
  const Dims long_axes = LongAxes(source.dims());
  const Dims old_strides = DenseStrides(broadcast.dims());
  const Dims new_strides = DenseStrides(dims);
  Dims axes;
  for (const int64_t old_axis : Pick(broadcast->attributes.dimensions, long_axes)) {
    size_t axis = 0;
    while (axis < dims.size() &&
           (dims[axis] != broadcast.dims()[old_axis] || new_strides[axis] != old_strides[old_axis])) {
      ++axis;
    }
    if (axis == dims.size()) return {};
    axes.push_back(static_cast<int64_t>(axis));
  }
  return BroadcastInDim(Reshape(source, Pick(source.dims(), long_axes)), dims, axes);
}

Value MergeReshape(Value x, Value a) {
  if (a.dims() == x.dims() || Is(a, Opcode::kReshape)) return Reshape(a, x.dims());
  return Is(a, Opcode::kBroadcast) && x.size() > 0 ? ReshapedBroadcast(a, x.dims()) : Value();
}

Value MergeTranspose(Value x, Value a) {
  const Dims& order = x->attributes.dimensions;
  if (KeepsOrder(a.dims(), order)) return Reshape(a, x.dims());
  if (Is(a, Opcode::kTranspose)) return Transpose(a.operand(0), Pick(a->attributes.dimensions, order));
  if (!Is(a, Opcode::kBroadcast)) return {};
  const Dims places = Pick(InverseOrder(order), a->attributes.dimensions);
  const Dims source_order = InverseOrder(RanksOf(places));
  return BroadcastInDim(Transpose(a.operand(0), source_order), x.dims(), Pick(places, source_order));
}

Value MergeBroadcast(Value x, Value a) {
  const Dims& axes = x->attributes.dimensions;
  if (a.size() == x.size()) return Reshape(a, x.dims());
  if (Is(a, Opcode::kBroadcast))
    return BroadcastInDim(a.operand(0), x.dims(), Pick(axes, a->attributes.dimensions));
  if (!IsSqueeze(a)) return {};
  // The broadcast can add the axes of size 1 itself, as after a reduction that kept them.
  const Dims& source = a.operand(0).dims();
  Dims kept;
  for (int axis = 0; axis < a.rank() && kept.size() < source.size(); ++axis) {
    if (a.dims()[axis] == source[kept.size()]) kept.push_back(axes[axis]);
  }
  return kept.size() == source.size() ? BroadcastInDim(a.operand(0), x.dims(), kept) : Value();
}

Value MergeReverse(Value x, Value a) {
  const bool is_twice = Is(a, Opcode::kReverse);
  Dims axes;
  for (const int64_t axis : LongAxes(x.dims())) {
    if (Contains(x->attributes.dimensions, axis) != (is_twice && Contains(a->attributes.dimensions, axis))) {
      axes.push_back(axis);
    }
  }
  if (is_twice) return Reverse(a.operand(0), axes);
  return axes.empty() ? a : Value();
}

}  // namespace

Replacement MergeViews(Value x, const Surroundings& /*around*/) {
  switch (x->opcode) {
    case Opcode::kReshape: return MergeReshape(x, x.operand(0));
    case Opcode::kTranspose: return MergeTranspose(x, x.operand(0));
    case Opcode::kBroadcast: return MergeBroadcast(x, x.operand(0));
    case Opcode::kReverse: return MergeReverse(x, x.operand(0));
    default: return {};
  }
}

}  // namespace millrace::passes

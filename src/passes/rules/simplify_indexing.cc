#include <algorithm>

#include "passes/rules.h"

namespace millrace::passes {
namespace {

// The first of the indices, if they are known to count up from it.
std::optional<int64_t> FirstOfRun(Value indices) {
  if (Is(indices, Opcode::kIota) && indices.rank() == 1) return 0;
  const Tensor& literal = indices->literal;
  if (literal.size() == 0) return std::nullopt;
  const int64_t first = literal.IntAt(0);
  for (int64_t i = 1; i < literal.size(); ++i) {
    if (literal.IntAt(i) < i || literal.IntAt(i) - i != first) return std::nullopt;
  }
  return first;
}

Value SimplifyGather(Value x, Value source, Value indices) {
  const int axis = x->axis();
  const int64_t count = indices.size();
  if (source.size() == 0) return {};
  if (const std::optional<int64_t> first = FirstOfRun(indices);
      first && *first >= 0 && *first <= source.dim(axis) - count) {
    return Reshape(SliceAxis(source, axis, *first, count), x.dims());
  }
  if (indices.rank() > 0) return {};
  // One form for reading a row, which the loop rules know. Both clamp the index.
  Values starts(source.rank(), ZerosLike(indices));
  starts[axis] = indices;
  Dims sizes = source.dims();
  sizes[axis] = 1;
  return Squeeze(DynamicSlice(source, starts, sizes), axis);
}

Value SimplifyDynamicSlice(Value x, Value source) {
  if (SplatOf(*source.get())) return FullLike(x, *SplatOf(*source.get()));
  Dims starts(x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t room = source.dims()[axis] - x.dims()[axis];
    if (room == 0) continue;
    const Tensor& start = x.operand(1 + axis)->literal;
    if (!start) return {};
    starts[axis] = std::clamp<int64_t>(start.IntAt(0), 0, room);
  }
  return Slice(source, starts, x.dims());
}

}  // namespace

Replacement SimplifyIndexing(Value x, const Surroundings& /*around*/) {
  switch (x->opcode) {
    case Opcode::kGather: return SimplifyGather(x, x.operand(0), x.operand(1));
    case Opcode::kDynamicSlice: return SimplifyDynamicSlice(x, x.operand(0));
    case Opcode::kDynamicUpdateSlice: return x.operand(1).dims() == x.dims() ? x.operand(1) : Value();
    default: return {};
  }
}

}  // namespace millrace::passes

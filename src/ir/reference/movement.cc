#include <algorithm>

#include "base/function_ref.h"
#include "ir/reference/evaluate.h"

namespace millrace::ir::reference {
namespace {

// Each element comes from the one of `source` that `coordinate` names, or is `fill` if that is out of range.
Tensor Rearrange(const Type& type, const Tensor& source,
                 FunctionRef<int64_t(const Dims& index, size_t source_axis)> coordinate,
                 const Tensor& fill = {}) {
  Tensor result(type.dtype, type.dims);
  ForEachIndex(type.dims, [&](const Dims& index, int64_t to) {
    const int64_t from = PositionOf(source.dims(), [&](size_t axis) { return coordinate(index, axis); });
    result.CopyFrom(to, from < 0 ? fill : source, std::max<int64_t>(from, 0), 1);
  });
  return result;
}

void Paste(const Tensor& block, const Dims& starts, const Tensor& into) {
  ForEachIndex(block.dims(), [&](const Dims& index, int64_t from) {
    const int64_t to = PositionOf(into.dims(), [&](size_t axis) { return starts[axis] + index[axis]; });
    into.CopyFrom(to, block, from, 1);
  });
}

Dims ClampedStarts(std::span<const Tensor> starts, const Dims& whole, const Dims& block) {
  Dims clamped(starts.size());
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    clamped[axis] = std::clamp<int64_t>(starts[axis].IntAt(0), 0, whole[axis] - block[axis]);
  }
  return clamped;
}

Tensor Select(const Tensor& condition, const Tensor& if_true, const Tensor& if_false) {
  Tensor result(if_true.dtype(), if_true.dims());
  for (int64_t i = 0; i < result.size(); ++i) {
    result.CopyFrom(i, condition.data<bool>()[i] ? if_true : if_false, i, 1);
  }
  return result;
}

Tensor Iota(const Type& type, int axis) {
  const Tensor indices(DType::kI64, type.dims);
  ForEachIndex(type.dims, [&](const Dims& index, int64_t to) { indices.data<int64_t>()[to] = index[axis]; });
  return indices.ConvertedTo(type.dtype);
}

Tensor Concatenate(const Type& type, std::span<const Tensor> parts, int axis) {
  Tensor result(type.dtype, type.dims);
  Dims starts(type.rank());
  for (const Tensor& part : parts) {
    Paste(part, starts, result);
    starts[axis] += part.dims()[axis];
  }
  return result;
}

Tensor Gather(const Type& type, const Tensor& source, const Tensor& indices, size_t axis) {
  const int64_t extent = source.dims()[axis];
  if (extent == 0) return Tensor::Zeros(type.dtype, type.dims);
  return Rearrange(type, source, [&](const Dims& index, size_t i) {
    if (i != axis) return index[i < axis ? i : i + indices.rank() - 1];
    const int64_t which = PositionOf(indices.dims(), [&](size_t j) { return index[axis + j]; });
    return std::clamp<int64_t>(indices.IntAt(which), 0, extent - 1);
  });
}

Tensor Scatter(const Tensor& into, const Tensor& indices, const Tensor& updates, Combiner combiner) {
  Tensor result = into.Clone();
  for (int64_t i = 0; i < indices.size(); ++i) {
    const int64_t index = indices.IntAt(i);
    if (index < 0 || index >= into.dim(0)) continue;
    const Tensor row = result.Row(index);
    const Tensor joined = combiner == Combiner::kReplace
                              ? updates.Row(i)
                              : EvaluateArithmetic(OpcodeOf(combiner), row.dtype(), row, updates.Row(i));
    row.CopyFrom(0, joined, 0, row.size());
  }
  return result;
}

}  // namespace

Tensor EvaluateMovement(const Instruction& x, std::span<const Tensor> operands) {
  if (x.opcode == Opcode::kIota) return Iota(x.type, x.axis());
  const Tensor& source = operands[0];
  const Dims& dims = source.dims();
  const Dims& axes = x.attributes.dimensions;
  switch (x.opcode) {
    case Opcode::kSelect: return Select(source, operands[1], operands[2]);
    case Opcode::kReshape: return source.Reshaped(x.type.dims);
    case Opcode::kBroadcast:
      return Rearrange(x.type, source,
                       [&](const Dims& index, size_t i) { return dims[i] == 1 ? 0 : index[axes[i]]; });
    case Opcode::kTranspose:
      return Rearrange(x.type, source, [&](const Dims& index, size_t i) {
        return index[std::find(axes.begin(), axes.end(), i) - axes.begin()];
      });
    case Opcode::kSlice:
      return Rearrange(x.type, source, [&](const Dims& index, size_t i) {
        return x.attributes.dimensions[i] + index[i] * x.attributes.strides[i];
      });
    case Opcode::kReverse:
      return Rearrange(x.type, source, [&](const Dims& index, size_t i) {
        return Contains(axes, static_cast<int64_t>(i)) ? dims[i] - 1 - index[i] : index[i];
      });
    case Opcode::kPad:
      return Rearrange(
          x.type, source,
          [&](const Dims& index, size_t i) { return UnderWindow(x.attributes.window[i], index[i], 0); },
          operands[1]);
    case Opcode::kConcatenate: return Concatenate(x.type, operands, x.axis());
    case Opcode::kDynamicSlice: {
      const Dims starts = ClampedStarts(operands.subspan(1), dims, x.type.dims);
      return Rearrange(x.type, source, [&](const Dims& index, size_t i) { return starts[i] + index[i]; });
    }
    case Opcode::kDynamicUpdateSlice: {
      Tensor result = source.Clone();
      Paste(operands[1], ClampedStarts(operands.subspan(2), dims, operands[1].dims()), result);
      return result;
    }
    case Opcode::kGather: return Gather(x.type, source, operands[1], x.axis());
    default: return Scatter(source, operands[1], operands[2], x.attributes.combiner);
  }
}

}  // namespace millrace::ir::reference

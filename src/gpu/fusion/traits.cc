#include "gpu/fusion/traits.h"

#include <algorithm>
#include <functional>

#include "ir/scalar.h"
#include "passes/match.h"

namespace millrace::gpu {
namespace {

int64_t PlaceOf(const Dims& values, int64_t value) {
  return std::find(values.begin(), values.end(), value) - values.begin();
}

int64_t FastAxisWithin(const Instruction& x, int steps) {
  const Dims axes = passes::LongAxes(x.type.dims);
  if (axes.empty()) return x.type.rank() - 1;
  if (steps == 0 || x.operands.empty()) return axes.back();
  const Dims inner_axes = passes::LongAxes(x.operand_type(0).dims);
  if (inner_axes.empty()) return axes.back();
  const auto inner = [&] { return FastAxisWithin(*x.operands[0], steps - 1); };
  switch (x.opcode) {
    case Opcode::kTranspose: return PlaceOf(x.attributes.dimensions, inner());
    case Opcode::kBroadcast: return x.attributes.dimensions[inner()];
    case Opcode::kSlice:
    case Opcode::kReverse:
    case Opcode::kConvert: return inner();
    case Opcode::kReshape: {
      // The axis that steps through the same elements, if there is one.
      const int64_t stride = DenseStrides(x.operand_type(0).dims)[inner()];
      const size_t place = PlaceOf(Pick(DenseStrides(x.type.dims), axes), stride);
      return axes[std::min(place, axes.size() - 1)];
    }
    default: return axes.back();
  }
}

}  // namespace

std::optional<cpu::Layout> LayoutInOperand(const Instruction& x) {
  const auto whole = [&] { return cpu::Layout::Dense(x.operand_type(0).dims); };
  const Dims& axes = x.attributes.dimensions;
  switch (x.opcode) {
    case Opcode::kBroadcast: return whole().Broadcast(x.type.dims, axes);
    case Opcode::kTranspose: return whole().Transposed(axes);
    case Opcode::kReverse: return whole().Reversed(axes);
    case Opcode::kSlice: {
      cpu::Layout part = whole();
      for (int axis = 0; axis < x.type.rank(); ++axis) {
        part = part.Sliced(axis, axes[axis], x.type.dims[axis], x.attributes.strides[axis]);
      }
      return part;
    }
    default: return std::nullopt;
  }
}

bool IsAlias(const Instruction& x) {
  if (x.operands.size() != 1 || x.type.size() != x.operand_type(0).size()) return false;
  if (x.opcode == Opcode::kReshape || x.opcode == Opcode::kBitcast || x.opcode == Opcode::kReduce)
    return true;
  const std::optional<cpu::Layout> layout = LayoutInOperand(x);
  return layout && layout->is_dense();
}

bool IsRepeat(const Instruction& x) {
  if (x.opcode != Opcode::kBroadcast) return false;
  const int64_t count = x.operand_type(0).size();
  return count == 1 ||
         LayoutInOperand(x)->Merged() == cpu::StridedAxes{{count, 1}, {x.type.size() / count, 0}};
}

int64_t RowLength(const Instruction& x) {
  if (x.opcode != Opcode::kReduce || IsAlias(x)) return 0;
  const Dims axes = passes::LongAxes(x.operand_type(0).dims);
  const auto is_reduced = [&](int64_t axis) { return Contains(x.attributes.dimensions, axis); };
  const bool is_trailing = std::is_partitioned(axes.begin(), axes.end(), std::not_fn(is_reduced));
  return is_trailing ? x.operand_type(0).size() / x.type.size() : 0;
}

int64_t FastAxis(const Instruction& x) {
  // The passes leave no longer chain of views.
  constexpr int kMostSteps = 8;
  return FastAxisWithin(x, kMostSteps);
}

const Instruction* Unswapped(const Instruction* matrix) {
  const int rank = matrix->type.rank();
  const bool is_swap = matrix->opcode == Opcode::kTranspose &&
                       matrix->attributes.dimensions == AxisRange(0, rank - 2) + Dims{rank - 1, rank - 2};
  return is_swap ? matrix->operands[0] : matrix;
}

Tensor IdentityTensor(ir::Combiner combiner, DType dtype) {
  return DispatchPlain(dtype, [&]<typename T>() { return Tensor::Scalar(ir::IdentityOf<T>(combiner)); });
}

}  // namespace millrace::gpu

#pragma once

#include <span>

#include "ir/computation.h"

// The parts of the interpreter, one for each family of opcodes.

namespace millrace::ir::reference {

// A unary or binary opcode; for a unary one `b` is `a` again.
Tensor EvaluateArithmetic(Opcode opcode, DType result, const Tensor& a, const Tensor& b);

// Select, and everything from iota to scatter.
Tensor EvaluateMovement(const Instruction& x, std::span<const Tensor> operands);

// Everything from reduce to fft.
Tensor EvaluateReduction(const Instruction& x, std::span<const Tensor> operands);

// Calls body(index, flat position) for each element of a shape, in row-major order.
template <typename Body>
void ForEachIndex(const Dims& dims, const Body& body) {
  if (Contains(dims, 0)) return;
  Dims index(dims.size());
  int64_t position = 0;
  do {
    body(index, position++);
  } while (NextIndex(index, dims));
}

// The flat position of the element whose index on each axis is coordinate(axis), or -1 if there is none.
template <typename Coordinate>
int64_t PositionOf(const Dims& dims, const Coordinate& coordinate) {
  int64_t position = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const int64_t index = coordinate(axis);
    if (index < 0 || index >= dims[axis]) return -1;
    position = position * dims[axis] + index;
  }
  return position;
}

// The operand's index under tap `tap` of the window at `place`. It is out of range in padding or a gap.
inline int64_t UnderWindow(const WindowDim& w, int64_t place, int64_t tap) {
  const int64_t spread = place * w.stride + tap * w.window_dilation - w.pad_low;
  return spread % w.base_dilation == 0 ? spread / w.base_dilation : -1;
}

}  // namespace millrace::ir::reference

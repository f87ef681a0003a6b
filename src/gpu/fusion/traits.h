#pragma once

#include <optional>

#include "cpu/plan/layout.h"
#include "ir/computation.h"

// Questions about one instruction that the rules, the fuser and the emitter share.

namespace millrace::gpu {

using ir::Instruction;
using ir::Opcode;

// For a broadcast, transpose, slice or reversal, where its elements lie in its operand.
std::optional<cpu::Layout> LayoutInOperand(const Instruction& x);

// Whether it has the very bytes of its operand.
bool IsAlias(const Instruction& x);

// Whether it is a broadcast that only repeats each element in place.
bool IsRepeat(const Instruction& x);

// For a reduction over the last axes, how many elements make each result; otherwise 0.
int64_t RowLength(const Instruction& x);

// The axis along which neighbours most likely lie together in memory, looking through views.
int64_t FastAxis(const Instruction& x);

// For a matrix that is the transpose of another, that other; otherwise itself.
const Instruction* Unswapped(const Instruction* matrix);

Tensor IdentityTensor(ir::Combiner combiner, DType dtype);

// A product with so few rows or columns is bound by reading its other operand, and gains nothing from tiles.
inline constexpr int64_t kThinSide = 4;

}  // namespace millrace::gpu

#pragma once

#include <span>
#include <vector>

#include "cpu/plan/layout.h"
#include "ir/computation.h"

namespace millrace::cpu {

// An instruction's value, as a layout over the memory of the instruction that really makes it.
struct Access {
  const ir::Instruction* source = nullptr;
  Layout layout;
  int64_t size = 0;
};

// Folds data movement into layouts. A reshape that strides cannot express stays its own source: a copy.
class Accesses {
 public:
  // With no `parameters`, they are all dense. With `spares_transposes`, two more kinds of instruction lie as
  // the transposes around them would like: a Fourier transform of columns, and a product whose heads are then
  // joined.
  Accesses(const ir::Computation& computation, std::span<const Layout> parameters,
           bool spares_transposes = false);

  const Access& operator[](const ir::Instruction* x) const { return accesses_[x->id]; }
  // Whether `x` is all of its source, in the same order.
  bool IsWhole(const ir::Instruction* x) const;
  // If `x` repeats each element of its source to fill a row, the length of the row; otherwise 0.
  int64_t RepeatCount(const ir::Instruction* x) const;
  bool HasEmptyOperand(const ir::Instruction& x) const;
  // Whether it is a convolution whose input has batch and channels swapped, as in the gradient of a kernel.
  // Its result then has the layout of a kernel.
  bool IsFilterGradient(const ir::Instruction& x) const;

 private:
  std::optional<Layout> AsView(const ir::Instruction& x) const;
  bool IsColumnTransform(const ir::Instruction& x) const;
  Layout OwnLayout(const ir::Instruction& x) const;

  std::vector<Access> accesses_;
};

// The order that exchanges the first and last axes.
Dims SwappedEnds(int rank);

}  // namespace millrace::cpu

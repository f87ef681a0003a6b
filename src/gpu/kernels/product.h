#pragma once

#include "gpu/kernels/kernels.h"

namespace millrace::gpu {

// A dot or a convolution, seen as a batch of matrix products. For a convolution the batch is the groups, a
// row is a place of the window, and the depth runs over its taps and channels; no such matrix is ever stored.
class Product {
 public:
  explicit Product(const Instruction& x);

  // Positions in the operands and the result. Where the left one is out of range, it counts as zero.
  Guarded InLeft(Writer& writer, const Index& batch, const Index& row, const Index& step) const;
  Index InRight(const Index& batch, const Index& step, const Index& column) const;
  Index InResult(const Index& batch, const Index& row, const Index& column) const;
  // The batch, row and column.
  Indices OfResult(const Index& position) const;

  // As with one row, one column, or a depthwise convolution.
  bool is_thin() const { return std::min({rows, columns, depth}) <= kThinSide; }

  const Instruction& x;
  const bool is_dot;
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
};

// tiles.cc
void EmitTiledProduct(Scope& scope, const Group& group, const Product& product);

}  // namespace millrace::gpu

#pragma once

#include <memory>

#include "base/workers.h"
#include "cpu/linear/operands.h"

namespace millrace::cpu {

// One loop of a product, with its stride in each array; 0 where the array does not depend on it.
struct ProductAxis {
  int64_t size = 1;
  int64_t left = 0;
  int64_t right = 0;
  int64_t out = 0;
};
// Outermost first. Any number will do, and those that lie evenly in memory are merged.
using ProductAxes = SmallVector<ProductAxis, 3>;

// out[batch, row, column] = the sum over depth of left[batch, row, depth] * right[batch, depth, column].
// Transposes and broadcasts are strides, and cost nothing. Only the output's columns must be adjacent.
struct MatMulShape {
  DType dtype = DType::kF32;  // Floats of 32 or 64 bits, signed or unsigned integers of those, or complex.
  ProductAxes batch;
  ProductAxes rows;   // Their `right` is 0.
  ProductAxes depth;  // Their `out` is 0.
  int64_t columns = 1;
  int64_t right_column_stride = 1;
  // Whether the bias and the column scale hold `columns` elements for each batch, and not one set for all.
  bool bias_per_batch = false;
  // If not 0 (floats only, and no batch axes), Operands::left_scale is a dense matrix of one factor for each
  // depth, and its i-th row multiplies the i-th group of this many left rows, as in squeeze-and-excite.
  int64_t rows_per_left_scale = 0;

  // Dense row-major operands: [m, k] times [k, n].
  static MatMulShape Dense(DType dtype, int64_t m, int64_t k, int64_t n) {
    return {.dtype = dtype, .rows = {{m, k, 0, n}}, .depth = {{k, 1, n, 0}}, .columns = n};
  }
};

class MatMul {
 public:
  MatMul(const MatMulShape& shape, const ConstantWeights& weights, const Workers& workers);

  ScratchSizes scratch_sizes() const;
  void Run(const Operands& operands, const Workers& workers) const;

  // Whether it is one small matrix times constant weights, which is what RunColumns takes.
  bool CanRunColumns() const;
  // Those columns of the output, with the bits that Run gives them. The first must be a multiple of
  // column_unit().
  void RunColumns(const Operands& operands, int64_t first, int64_t count) const;
  int64_t column_unit() const;

 private:
  class Plan;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace millrace::cpu

#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "base/function_ref.h"
#include "base/tensor.h"
#include "cpu/scratch.h"

// What products and convolutions have in common. Each is prepared once and then run many times. A run is
// const, safe from many threads, allocates nothing, and gives the same bits for every count of workers. The
// Workers given to a constructor pack the weights, and the work is cut up to suit their count. All strides
// and offsets count elements, and may be zero or negative unless they are an output's.

namespace millrace::cpu {

// A right operand that is the same in every run. It is packed once, and objects that were built from the same
// view of the same elements with an equal scale share the packed copy. They keep `values` alive.
struct ConstantWeights {
  Tensor values;       // None: the operand comes with each run.
  int64_t offset = 0;  // Where in `values` the view starts.
  Tensor
      column_scale;  // Optional, floats only: a factor for each output column, such as a folded batch norm.
};

// A finished piece of the output, still in cache: `rows` runs of `columns` elements, `row_stride` apart.
struct OutputBlock {
  void* data;
  int64_t first;  // The position of data[0] in the output.
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int worker;
};
using BlockCallback = FunctionRef<void(const OutputBlock&)>;

// out = clamp(sum + bias + residual + last_bias, min, max), where NaN stays NaN. Each part is optional.
struct Epilogue {
  const void* bias = nullptr;      // One element for each output column.
  const void* residual = nullptr;  // Laid out as the output. It may be the output itself.
  double min = -std::numeric_limits<double>::infinity();  // The clamp is for floats only.
  double max = std::numeric_limits<double>::infinity();
  // Called last, from many workers at once, on blocks that cover the output once. It may rewrite its block.
  const BlockCallback* on_block = nullptr;
  const void* last_bias = nullptr;
};

// The memory of one run. The output overlaps neither operand.
struct Operands {
  const void* left = nullptr;   // A convolution's input.
  const void* right = nullptr;  // A convolution's kernel. Not read if the weights are constant.
  void* out = nullptr;
  Scratch scratch;
  Epilogue epilogue;
  const void* left_scale = nullptr;  // See MatMulShape::rows_per_left_scale.
};

}  // namespace millrace::cpu

#pragma once

#include <limits>
#include <memory>
#include <vector>

#include "cpu/fusion/accesses.h"

namespace millrace::cpu {

// A dot or a convolution, with the work around it that its kernel does while the sums are in registers:
//   clamp((left * left_scale) x right * scale + shift + bias + residual + last_bias, min, max)
struct Product {
  const ir::Instruction* anchor = nullptr;
  // The instructions that this stands for, in order. The value is that of the last.
  SmallVector<const ir::Instruction*, 6> chain;
  const ir::Instruction* left = nullptr;
  // Optional operands: a factor for each batch and channel, a term for each column, a whole array, and
  // another term for each column.
  const ir::Instruction* left_scale = nullptr;
  const ir::Instruction* bias = nullptr;
  const ir::Instruction* residual = nullptr;
  const ir::Instruction* last_bias = nullptr;
  // Optional: constants for each column, such as a batch norm folds to.
  Tensor scale;
  Tensor shift;
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();

  const ir::Instruction* right() const { return anchor->operands[1]; }
};

// Of a dot or a convolution.
int64_t Flops(const ir::Instruction& x);

// The gradient of a depthwise kernel is a grouped convolution of a copy of the input, in which each channel
// has its batch beside it. If `x` is one, this is the view that is copied, whose memory is the input as it
// was.
const ir::Instruction* DepthwiseGradientInput(const ir::Instruction& x, const Accesses& accesses);

// Indexed by the id of each product's last instruction.
std::vector<std::unique_ptr<Product>> FindProducts(const ir::Computation& computation,
                                                   const Accesses& accesses);

}  // namespace millrace::cpu

#pragma once

#include <memory>
#include <vector>

#include "base/workers.h"
#include "cpu/linear/matmul.h"
#include "cpu/linear/operands.h"
#include "cpu/linear/window.h"

namespace millrace::cpu {

// The input is dense [batch, spatial..., in_channels], and the output dense [batch, spatial...,
// out_channels]. The kernel is [window..., in_channels / groups, out_channels]. Padding counts as zeros.
struct ConvolutionShape {
  DType dtype = DType::kF32;  // As for MatMul.
  int64_t batch = 1;
  WindowAxes spatial;  // Any number.
  int64_t in_channels = 1;
  int64_t out_channels = 1;
  int64_t groups = 1;
  // One for each kernel axis, or none for a dense kernel. So the reversed and transposed kernel of an input
  // gradient needs no copy: give negative strides, and point at the element whose index is all zeros.
  Dims kernel_strides;
  // Whether Operands::left_scale, [batch, in_channels], multiplies the input. Needs IsPointwise(), and
  // floats.
  bool scales_input = false;

  // One group, and each output pixel made from the input pixel in its place.
  bool IsPointwise() const;
  bool IsDepthwise() const { return groups > 1 && groups == in_channels; }
};

class ConvolutionMethod;

// Picks among a product over the windows, Winograd's method and a depthwise kernel.
class Convolution {
 public:
  Convolution(const ConvolutionShape& shape, const ConstantWeights& weights, const Workers& workers);

  ScratchSizes scratch_sizes() const;
  void Run(const Operands& operands, const Workers& workers) const;

 private:
  // With input dilation, the outputs that meet the same taps form an ordinary convolution of their own.
  struct Phase {
    std::shared_ptr<const ConvolutionMethod> method;
    int64_t kernel_offset;
    int64_t out_offset;
  };

  DType dtype_;
  std::vector<Phase> phases_;
};

// The gradient of a convolution with respect to its kernel. `shape` is that of the forward convolution,
// without input dilation. Operands::left is its input, `right` the gradient of its output, and `out` the
// dense kernel gradient. Prefer this to a Convolution with batch and channels swapped: it needs no operand
// transposed.
class FilterGradient {
 public:
  FilterGradient(const ConvolutionShape& shape, const Workers& workers);

  ScratchSizes scratch_sizes() const;
  void Run(const Operands& operands, const Workers& workers) const;

 private:
  std::shared_ptr<const ConvolutionMethod> method_;
};

}  // namespace millrace::cpu

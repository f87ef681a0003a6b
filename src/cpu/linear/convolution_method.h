#pragma once

#include <memory>

#include "cpu/linear/convolution.h"
#include "cpu/linear/packing.h"

namespace millrace::cpu {

// A convolution without input dilation, whose kernel and output are strided. Its output is not empty.
struct ConvolutionPhase : ConvolutionShape {
  Dims out_strides;  // Of the batch and of each spatial axis.

  int64_t out_pixels() const;
  // The kernel as a matrix of [window..., in_channels / groups] by all the output channels.
  PanelLayout KernelLayout(int64_t panel_width) const;
};

class ConvolutionMethod {
 public:
  virtual ~ConvolutionMethod() = default;
  virtual ScratchSizes scratch_sizes() const = 0;
  virtual void Run(const Operands& operands, const Workers& workers) const = 0;
};
using ConvolutionMethodPtr = std::shared_ptr<const ConvolutionMethod>;

// A product whose rows are the windows. It suits every convolution.
ConvolutionMethodPtr MakeWindowProduct(const ConvolutionPhase& phase, const ConstantWeights& weights,
                                       const Workers& workers);
// The same product with the output pixels as its depth, which gives the kernel's gradient.
ConvolutionMethodPtr MakeFilterGradientProduct(const ConvolutionShape& shape, const Workers& workers);

// These return null for a convolution that they cannot do, or would do more slowly.
ConvolutionMethodPtr TryDepthwise(const ConvolutionPhase& phase, const ConstantWeights& weights,
                                  const Workers& workers);
ConvolutionMethodPtr TryDepthwiseGradient(const ConvolutionShape& shape, const Workers& workers);
ConvolutionMethodPtr TryWinograd(const ConvolutionPhase& phase, const ConstantWeights& weights,
                                 const Workers& workers);

}  // namespace millrace::cpu

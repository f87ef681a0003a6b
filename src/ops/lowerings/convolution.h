#pragma once

#include "ops/op_context.h"

namespace millrace::ops {

// The gradients of Convolve(x, kernel, window, groups), from dy, that of its result. The window has no base
// dilation, the result is not empty, and `dims` is the shape of x.
Value ConvolutionInputGradient(Value dy, Value kernel, const Window& window, int64_t groups,
                               const Dims& dims);
Value ConvolutionKernelGradient(Value x, Value dy, const Window& window, int64_t groups);

}  // namespace millrace::ops

#pragma once

#include <memory>

#include "gpu/cuda/blas.h"
#include "gpu/cuda/dnn.h"

// A convolution is a product once its input is unfolded into one row for each place of the window. The kernel
// is that product's right operand as it lies.

namespace millrace::gpu::cuda {

// Real floats in one group, with no base dilation, and rows that are not too long.
bool CanUnfold(const ir::Instruction& convolution);
ProductShape AsProduct(const ir::Instruction& convolution);
// Whether all the rows stay in the L2 cache. More are done in bands.
bool UnfoldsAtOnce(const ProductShape& shape);

// Uses `by_dnn` unless that is null or refuses a call, and otherwise unfolds.
std::unique_ptr<VendorCall> MakeConvolution(Driver& driver, const ir::Instruction& convolution, Blas& blas,
                                            std::unique_ptr<Dnn::Convolution> by_dnn);

}  // namespace millrace::gpu::cuda

#pragma once

#include "ops/shape_inference.h"

namespace millrace::ops {

// The tensor broadcast to `dims`, which must come from BroadcastDims.
Tensor Stretched(const Tensor& source, const Dims& dims);

// The shape rule of a host kernel whose inputs broadcast against each other.
void BroadcastShape(ShapeContext& op);

}  // namespace millrace::ops

#pragma once

#include "base/tensor.h"

namespace millrace::ops {

// a + b on the host, for gradients that gather in containers. Lists and optionals are added item by item, and
// no tensor at all counts as zeros.
Tensor SumOnHost(const Tensor& a, const Tensor& b);

// Zeros in the likeness of a tensor, or of the items of a list or an optional.
Tensor ZerosLikeOnHost(const Tensor& tensor);

}  // namespace millrace::ops

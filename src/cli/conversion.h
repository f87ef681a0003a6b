#pragma once

#include "base/tensor.h"

namespace millrace::cli {

// Floats may round, as NumPy's default float64 must to reach a float32 input. Nothing else may change.
Tensor Converted(const Tensor& given, DType dtype);

// For numbers that were written as a list, and became float64 because one of them is a float. Past 2^53,
// that may have rounded the integers among them, and so `dtype` must not be an integer.
void RequireExactLiterals(const Tensor& literals, DType dtype);

}  // namespace millrace::cli

#pragma once

#include <string_view>

#include "base/tensor.h"

namespace millrace::cli {

bool IsJson(std::string_view text);

// A number, a bool or a string, or lists of them that nest evenly, as a tensor of `dtype`. JSON has no NaN
// or infinity, so where numbers are wanted the strings "NaN", "Infinity" and "-Infinity" stand for them.
Tensor ParseJson(std::string_view text, DType dtype);

}  // namespace millrace::cli

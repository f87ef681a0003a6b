#pragma once

#include <string_view>

#include "base/tensor.h"

namespace millrace::cli {

bool IsJson(std::string_view text);

// A number, a bool or a string, or lists of them that nest evenly, as a tensor of `dtype`. It may have
// comments and, where numbers are wanted, NaN, Infinity and -Infinity, bare or in quotes.
Tensor ParseJson(std::string_view text, DType dtype);

}  // namespace millrace::cli

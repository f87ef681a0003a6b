#pragma once

#include "cpu/linear/window.h"
#include "cpu/vector/steps.h"

namespace millrace::cpu {

// Joins each window of a dense array onto its element of `out`, one tap at a time. It is for the rare
// combiners that Pooling lacks.
void JoinWindows(const WindowAxes& axes, const Joiner& join, int64_t element_size, const std::byte* in,
                 std::byte* out);

}  // namespace millrace::cpu

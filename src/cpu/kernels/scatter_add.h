#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"

namespace millrace::cpu {

// For j in [0, count), in order: out[to[j]] += updates[from[j]], for rows of `row_size` elements.
using AddRows = void (*)(std::byte* out, const int64_t* to, const std::byte* updates, const int64_t* from,
                         int64_t count, int64_t row_size);

// Null for a dtype that has no such loop.
AddRows AddRowsForTarget(DType dtype);

}  // namespace millrace::cpu

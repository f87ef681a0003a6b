#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "ir/computation.h"

// The text form of the IR, in the syntax of XLA's HLO:
//
//   ENTRY main {
//     x = f32[2,3] parameter(0)
//     ROOT sums = f32[2] reduce(x), dimensions={1}, combiner=add
//   }
//
// Callees come before their callers, and several results make a ROOT tuple.

namespace millrace::ir {

struct PrintOptions {
  // A longer literal is written as {...}, which does not parse back.
  int64_t most_elements = std::numeric_limits<int64_t>::max();
  bool origins = true;
};

std::string Print(const Computation& computation, const PrintOptions& options = {});

// Throws INVALID_ARGUMENT with the line and column.
ComputationPtr Parse(std::string_view text);

}  // namespace millrace::ir

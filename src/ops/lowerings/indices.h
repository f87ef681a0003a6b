#pragma once

#include "ops/op_context.h"

namespace millrace::ops {

// Any integers as int32 or int64, which is what gathers and dynamic slices take.
Value AsIndices(Value indices);
// The same in a dtype that can count to `limit`.
Value WideIndices(Value indices, int64_t limit);

// Whether each of the WideIndices is in [0, limit), in one comparison. The limit must not be negative.
Value IsWithin(Value indices, Operand limit);

// Fails the run with INVALID_ARGUMENT, "<what>[2] = 7 is not in [0, 5)", unless all are in [0, limit).
void CheckIndices(Value indices, int64_t limit, std::string_view what = "indices");

}  // namespace millrace::ops

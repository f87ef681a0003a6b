#pragma once

#include "ops/op_context.h"

namespace millrace::ops {

// The images `x` at the input `size`, by the method and the attrs of the op.
Value Resized(const OpContext& op, Value x);

}  // namespace millrace::ops

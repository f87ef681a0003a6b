#pragma once

#include "ops/op_context.h"

namespace millrace::ops {

// `x` with the margins of the node's input "paddings", mirrored as its attr "mode" says.
Value MirrorPadded(const OpContext& op, Value x);

}  // namespace millrace::ops

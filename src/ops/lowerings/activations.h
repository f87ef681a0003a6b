#pragma once

#include "ops/op_context.h"

namespace millrace::ops {

// Applies the steps that the attr fused_ops of _FusedMatMul, _FusedConv2D and the like names to `product`,
// whose channels are its last axis. The steps take their vectors from the input args. `addend` brings the
// operand of an Add step into the layout of `product`.
Value ApplyFusedOps(const OpContext& op, Value product, Value (*addend)(const OpContext&, Value) = nullptr);

}  // namespace millrace::ops

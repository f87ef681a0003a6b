#pragma once

// Reverse-mode differentiation of the IR.

#include "base/function_ref.h"
#include "ir/builder.h"

namespace millrace::gradients {

// Traces `function` on `inputs`, and gives the gradient of each from `seeds`, those of its results. A seed
// may be no value. The gradient of an input that is not floating, or that no seed reaches, is zeros.
ir::Values PullBack(const ir::Values& inputs, const ir::Values& seeds,
                    FunctionRef<ir::Values(const ir::Values&)> function);

// The gradient of one floating operand of the instruction `y`, whose own is `dy`. No value stands for zeros.
ir::Value ElementwiseGradient(ir::Value y, ir::Value dy, int operand);
ir::Value MovementGradient(ir::Value y, ir::Value dy, int operand);
ir::Value ReductionGradient(ir::Value y, ir::Value dy, int operand);

// UNIMPLEMENTED, naming the opcode.
[[noreturn]] void FailWithoutGradient(ir::Value y);

}  // namespace millrace::gradients

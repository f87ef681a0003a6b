#pragma once

#include <span>
#include <vector>

#include "ir/computation.h"

namespace millrace::ir {

// The slow, obvious meaning of the IR. Tests hold every back end to it, and it works out the small constants
// of shape arithmetic. No user's tensor is computed here.

// One instruction that has a value and no callees. A check that passes gives no tensor.
Tensor Evaluate(const Instruction& instruction, std::span<const Tensor> operands);

// Throws the error of the first check that fails.
std::vector<Tensor> Interpret(const Computation& computation, std::span<const Tensor> arguments);

}  // namespace millrace::ir

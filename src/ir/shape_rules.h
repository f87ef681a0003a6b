#pragma once

#include "ir/computation.h"

namespace millrace::ir {

// The type that an instruction must have, from its operands and attributes, and from its own type where that
// is a free choice (a reshape's sizes, a convert's dtype). Sizes may be kUnknownDim. Throws INVALID_ARGUMENT.
Type InferType(const Instruction& instruction);

}  // namespace millrace::ir

#pragma once

#include <string_view>

#include "hlo/function.h"

namespace millrace::hlo {

// The entry computation of a module in HLO text, as JAX prints it. Errors give the line and column; the code
// is UNIMPLEMENTED for an op or custom call that is not supported, and otherwise INVALID_ARGUMENT.
FunctionPtr Import(std::string_view text, int replicas);

}  // namespace millrace::hlo

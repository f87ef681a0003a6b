#pragma once

#include "gradients/scope.h"

namespace millrace::gradients {

// The gradient of each of `xs`, from the gradients `seeds` of `ys`. Both may be empty terms.
Terms Backpropagate(Scope& scope, std::span<const Output> ys, const Terms& seeds, std::span<const Output> xs);

}  // namespace millrace::gradients

#pragma once

#include "ir/computation.h"

// Folded constants, for as long as some tensor uses them. Plans for different input shapes thus see the same
// bytes, and can share what they pack from them. Safe from many threads.

namespace millrace::passes {

// The instructions that compute one constant, as a computation of their own. Null if there are so many that
// keeping a recipe for each constant could take quadratic time.
ir::ComputationPtr RecipeOf(const ir::Instruction& constant);

// No tensor if the recipe's result is not in use.
Tensor FindFolded(const ir::ComputationPtr& recipe);

// Gives back the value as a tensor that keeps the entry alive. The entry in turn holds the recipe's literals,
// so their addresses cannot come to mean other numbers.
Tensor RememberFolded(ir::ComputationPtr recipe, Tensor value);

}  // namespace millrace::passes

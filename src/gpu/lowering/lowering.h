#pragma once

#include "gpu/emitter/scope.h"

namespace millrace::gpu {

// Lists the steps that `results` and the checks of a computation need, and returns where those results are.
std::vector<View> LowerComputation(PlanBuilder& plan, const ir::Computation& computation,
                                   std::span<const Place> arguments,
                                   std::span<const Instruction* const> results);

// control_flow.cc
void LowerWhile(Scope& scope, const Instruction& x);
void LowerConditional(Scope& scope, const Instruction& x);

}  // namespace millrace::gpu

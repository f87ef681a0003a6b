#pragma once

#include <memory>

#include "ir/executable.h"

namespace millrace::cpu {

// Runs the passes, fuses, packs weights and lays out the arena. The plan keeps what it needs of
// `computation`.
std::unique_ptr<ir::Executable> Compile(ir::ComputationPtr computation, const ir::CompileOptions& options);

// The first part of Compile.
ir::ComputationPtr RunPasses(ir::ComputationPtr computation, const Workers& workers);

// Compile without the passes, for a computation that passes::WidenHalves would leave as it is.
std::unique_ptr<ir::Executable> Lower(const ir::Computation& computation, const ir::CompileOptions& options);

}  // namespace millrace::cpu

#pragma once

#include <memory>

#include "gpu/plan/target.h"

namespace millrace::gpu {

// Runs the passes, fuses, writes and compiles the kernels, and lays out the arena.
std::unique_ptr<ir::Executable> Compile(Target& target, ir::ComputationPtr computation,
                                        const ir::CompileOptions& options);

// The first part of Compile. Constants are folded on the host.
ir::ComputationPtr RunPasses(ir::ComputationPtr computation, const Workers& workers);

}  // namespace millrace::gpu

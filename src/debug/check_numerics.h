#pragma once

namespace millrace::runtime {
class Engine;
}

namespace millrace::debug {

// If MILLRACE_CHECK_NUMERICS is set, and is neither empty nor 0, every later run of the engine fails with
// INVALID_ARGUMENT on a finding. Runs stay compiled and fused, apart from a segment whose alarm goes off.
void CheckNumericsIfAsked(runtime::Engine& engine);

}  // namespace millrace::debug

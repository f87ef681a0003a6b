#pragma once

#include <memory>

#include "runtime/engine.h"

namespace millrace::runtime {

// Traces and compiles as many steps from `first` on as can run together on this frame, and caches the result.
// Returns null, and marks the cache, if the first step always has to run on the host.
std::shared_ptr<const Segment> TraceSegment(const Program& program, int first, const Frame& frame,
                                            Engine& engine);

}  // namespace millrace::runtime

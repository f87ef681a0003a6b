#pragma once

#include <memory>

#include "runtime/engine.h"

namespace millrace::runtime {

enum class Extent { kLongest, kAlone };

inline SegmentCache& CacheOf(const Program& program, int first, Extent extent) {
  return (extent == Extent::kAlone ? program.steps[first].alone : program.segments[first]).get();
}

// Traces and compiles as many steps from `first` on as can run together on this frame, and caches the result.
// Returns null, and marks the cache, if the first step always has to run on the host.
std::shared_ptr<const Segment> TraceSegment(const Program& program, int first, const Frame& frame,
                                            Engine& engine, Extent extent);

}  // namespace millrace::runtime

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/builder.h"

namespace millrace::runtime {

// The gist of what tracing made of one step.
struct StepDigest {
  // Of the instructions in [first, last). Those that are constant count for nothing.
  static StepDigest Of(const ir::Builder& builder, size_t first, size_t last);

  // Of the opcodes and types.
  uint64_t hash = 0;
  // Roughly in proportion to the time that compiling takes.
  int64_t work = 0;
};

// Finds, in a segment that keeps being traced, a stretch that comes out as it has before: say, the network
// behind a resize. As a segment of its own, that is compiled only for shapes that are new to it.
class MissHistory {
 public:
  // Whether the next trace is worth digesting.
  bool NoteMiss() { return ++misses_ > kHarmlessMisses; }

  // Compares a trace with the last few. Returns how many of its steps the segment should keep, if not all.
  std::optional<size_t> FindCut(std::vector<StepDigest> trace);

 private:
  // A few shapes in turn all stay in the cache.
  static constexpr int64_t kHarmlessMisses = 2;

  int64_t misses_ = 0;
  std::vector<std::vector<StepDigest>> earlier_;
};

}  // namespace millrace::runtime

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace millrace {

// A DebugTensorWatch.
struct TensorWatch {
  // "*" for every node.
  std::string node;
  // Negative for every output.
  int output = 0;
  // Each is a name, perhaps with attrs: "DebugNumericSummary(mute_if_healthy=true;upper_bound=9)".
  std::vector<std::string> debug_ops;
  std::vector<std::string> urls;
  bool tolerates_failures = false;
};

// What a RunOptions asks of the debugger and the profiler.
struct DebugOptions {
  int trace_level = 0;
  std::vector<TensorWatch> watches;
  int64_t global_step = 0;
};

DebugOptions ParseDebugOptions(std::string_view run_options);

}  // namespace millrace

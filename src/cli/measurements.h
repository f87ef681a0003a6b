#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/call.h"
#include "debug/profiler.h"
#include "debug/watcher.h"

// What the debug and profile commands, and their reports, learn from running a model.

namespace millrace::cli {

// The floats that the nodes of one name scope made, weights apart.
struct LayerRange {
  std::string name;
  double least = INFINITY;
  double most = -INFINITY;
  int64_t nans = 0;
  int64_t infinities = 0;
};

struct Inspection {
  std::optional<debug::Finding> finding;
  // Without a finding: NaNs and infinities that did no harm.
  std::vector<debug::Finding> harmless;
  // In the order in which they first ran.
  std::vector<LayerRange> layers;
};

// Runs the call node by node. `watcher` may be null. An error that follows a finding is taken as its effect.
Inspection Inspect(Model& model, const Call& call, const std::shared_ptr<debug::Watcher>& watcher = nullptr);

// The nodes whose names have a match of the regular expression. Throws NOT_FOUND if the call has none.
debug::Watcher::Selector SelectorOf(const std::string& pattern, const Model& model,
                                    const Signature& signature);

// The finding with its details, or else that all is well. Whole lines.
std::string VerdictText(const Inspection& inspection);

// Runs the call for so long after warming up, and at least once.
debug::Profiler TimeKernels(Model& model, const Call& call, double seconds);

// The slowest kernels as the rows of a table, after a row of headings. With 0, all of them.
std::vector<std::vector<std::string>> KernelRows(const debug::Profiler& profiler, size_t most);

// "a/{b, c}, d/e".
std::string NodesText(const debug::Profiler::Kernel& kernel);

// "1.2 ms a run in 52 kernels, the mean of 800 runs".
std::string TotalsText(const debug::Profiler& profiler);

}  // namespace millrace::cli

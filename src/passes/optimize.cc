#include "passes/pipeline.h"
#include "passes/rules.h"

namespace millrace::passes {

ir::ComputationPtr Optimize(const ir::ComputationPtr& computation, int64_t most_rewrites) {
  // Real graphs settle in two or three sweeps; the limit keeps the time linear for any other.
  constexpr int kMostSweeps = 6;
  return Rewrite(computation, FirstOf<DelayBroadcasts, EvaluateSmall, DropTrueChecks>,
                 {.rewrites = most_rewrites, .sweeps = kMostSweeps});
}

}  // namespace millrace::passes

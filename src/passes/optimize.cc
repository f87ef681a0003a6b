#include "passes/pipeline.h"
#include "passes/rules.h"

namespace millrace::passes {

ir::ComputationPtr Optimize(ir::ComputationPtr computation, int64_t most_rewrites) {
  // Real graphs settle in one or two sweeps; the limit keeps the time linear for any other.
  constexpr int kMostSweeps = 6;
  // EvaluateSmall follows the rules that keep a broadcast constant a broadcast.
  constexpr auto kRules =
      FirstOf<DropEmptyWork, DropTrueChecks, MergeViews, MergeSlices, SimplifyIndexing, DelayBroadcasts,
              EvaluateSmall, SimplifyArithmetic, MergeConversions, SinkTransposes, DilateConvolutions,
              AbsorbPadding, PoolBeforeMixing, SplitComplexProducts, SplitLongTransforms, TrimCalls,
              HoistInvariants, UseTripCounts, BatchLoopProducts>;
  return Rewrite(std::move(computation), kRules, {.rewrites = most_rewrites, .sweeps = kMostSweeps});
}

}  // namespace millrace::passes

#include "cli/timing.h"

#include <algorithm>

#include "base/dims.h"
#include "cli/progress.h"

namespace millrace::cli {

std::vector<float> TimeRuns(FunctionRef<void()> run, double seconds) {
  constexpr size_t kLeastRuns = 10;
  // The samples count towards the peak memory, so they stop at 4 MB.
  constexpr size_t kMostRuns = 1'000'000;
  const Progress progress("timing", seconds + seconds / 10);
  for (const Stopwatch warming; warming.seconds() < seconds / 10;) run();
  std::vector<float> times;
  for (const Stopwatch all;
       times.size() < kLeastRuns || (all.seconds() < seconds && times.size() < kMostRuns);) {
    const Stopwatch one;
    run();
    times.push_back(static_cast<float>(one.seconds()));
  }
  std::ranges::sort(times);
  return times;
}

double Percentile(const std::vector<float>& sorted, int percent) {
  return sorted[CeilDiv(std::ssize(sorted) * percent, 100) - 1];
}

}  // namespace millrace::cli

#pragma once

#include <vector>

#include "base/function_ref.h"
#include "cli/stopwatch.h"

namespace millrace::cli {

// Warms up, and then times each run for about that long. In seconds, sorted.
std::vector<float> TimeRuns(FunctionRef<void()> run, double seconds);

// By nearest rank.
double Percentile(const std::vector<float>& sorted, int percent);

}  // namespace millrace::cli

#pragma once

#include <algorithm>
#include <cstdint>

#include "base/workers.h"

namespace millrace::cpu {

// How many tasks to make of a job that would take one core this many cycles: one, or a multiple of `workers`.
inline int64_t TaskCount(double cycles, int workers) {
  // Handing work to a spinning thread and hearing back costs about 1,500 cycles.
  constexpr double kLeastShare = 4000;
  // Tasks of some 10 microseconds even out the workers' speeds, and hide the cost of taking one.
  constexpr double kTaskCycles = 30000;
  constexpr double kMostEach = 16;
  if (cycles < kLeastShare * workers) return std::max<int64_t>(1, static_cast<int64_t>(cycles / kLeastShare));
  if (workers == 1) return 1;
  return workers * static_cast<int64_t>(std::clamp(cycles / workers / kTaskCycles, 1.0, kMostEach));
}

// Calls body(item, worker) for each item in [0, items), in at most `tasks` tasks.
template <typename Body>
void ForItems(const Workers& workers, int64_t items, int64_t tasks, const Body& body) {
  tasks = std::min(tasks, items);
  if (tasks <= 1) {
    for (int64_t item = 0; item < items; ++item) body(item, 0);
    return;
  }
  workers.For(tasks, [&](int64_t task, int worker) {
    const int64_t last = items * (task + 1) / tasks;
    for (int64_t item = items * task / tasks; item < last; ++item) body(item, worker);
  });
}

}  // namespace millrace::cpu

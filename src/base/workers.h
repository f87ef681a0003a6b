#pragma once

#include <cstdint>

#include "base/function_ref.h"

namespace millrace {

// The cores that this process may use, by its affinity mask and its cgroup's quota.
int AvailableCores();

// The right to use up to count() threads of the process's one pool, the calling thread among them. The pool
// starts on first use, spins briefly between jobs, then sleeps, and starts afresh in a forked child.
class Workers {
 public:
  // 0 asks for all available cores. With 1, no pool is ever started.
  explicit Workers(int count = 0);

  int count() const { return count_; }

  // Calls body(task, worker) for each task in [0, tasks), with worker in [0, count()), and returns when all
  // are done. Worker w begins with the w-th contiguous share of the tasks, so that data stays in one core's
  // cache from job to job, and then takes from the others' ends. Concurrent callers divide the threads, and
  // in a nested call the caller does it all as worker 0. The first exception is rethrown.
  void For(int64_t tasks, FunctionRef<void(int64_t task, int worker)> body) const;

  // Calls body(first, last) on pieces of [0, count) of `grain` items each.
  void ForRanges(int64_t count, int64_t grain, FunctionRef<void(int64_t first, int64_t last)> body) const;

 private:
  int count_;
};

}  // namespace millrace

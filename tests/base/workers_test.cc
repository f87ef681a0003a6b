#include "base/workers.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>
#include <vector>

#include "base/error.h"

namespace millrace {
namespace {

bool RunsEachTaskOnce(const Workers& workers, int64_t tasks) {
  std::vector<std::atomic<int>> runs(tasks);
  workers.For(tasks, [&](int64_t task, int worker) {
    runs[task] += worker >= 0 && worker < workers.count() ? 1 : 2;
  });
  return std::all_of(runs.begin(), runs.end(), [](const std::atomic<int>& count) { return count == 1; });
}

// True only if two threads are inside the job at once.
bool RunsOnTwoThreads() {
  // The pool goes on sparing cores for an earlier test's concurrent callers for a few milliseconds.
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  std::atomic<int> arrived = 0;
  std::atomic<int> met = 0;
  Workers(2).For(2, [&](int64_t /*task*/, int /*worker*/) {
    ++arrived;
    while (arrived < 2 && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    met += arrived == 2 ? 1 : 0;
  });
  return met == 2;
}

TEST(Workers, RunEachTaskOnce) {
  for (const int count : {1, 2, 5}) {
    for (const int64_t tasks : {0, 1, 2, 7, 1000}) EXPECT_TRUE(RunsEachTaskOnce(Workers(count), tasks));
  }
}

TEST(Workers, OneWorkerIsTheCaller) {
  const std::thread::id caller = std::this_thread::get_id();
  Workers(1).For(10,
                 [&](int64_t /*task*/, int /*worker*/) { EXPECT_EQ(std::this_thread::get_id(), caller); });
}

TEST(Workers, WakeAfterSleeping) {
  EXPECT_TRUE(RunsOnTwoThreads());
  EXPECT_TRUE(RunsOnTwoThreads());
}

TEST(Workers, RangesTileTheCount) {
  std::vector<int64_t> ends(4);
  Workers(3).ForRanges(10, 3, [&](int64_t first, int64_t last) { ends[first / 3] = last; });
  EXPECT_EQ(ends, (std::vector<int64_t>{3, 6, 9, 10}));
}

TEST(Workers, RethrowAndCarryOn) {
  const Workers workers(3);
  for (const int64_t failing : {0, 50, 99}) {
    const auto body = [&](int64_t task, int /*worker*/) { Require(task != failing, "task {}", task); };
    EXPECT_THROW(workers.For(100, body), Error);
    EXPECT_TRUE(RunsEachTaskOnce(workers, 100));
  }
}

TEST(Workers, NestedAndConcurrentJobsFinish) {
  const Workers workers(2);
  const auto job = [&] {
    for (int round = 0; round < 20; ++round) {
      workers.For(4, [&](int64_t /*task*/, int /*worker*/) { EXPECT_TRUE(RunsEachTaskOnce(workers, 9)); });
    }
  };
  std::thread other(job);
  job();
  other.join();
}

TEST(Workers, AForkedChildGetsItsOwnPool) {
  ASSERT_TRUE(RunsOnTwoThreads());
  const pid_t child = fork();
  if (child == 0) _exit(RunsOnTwoThreads() && RunsEachTaskOnce(Workers(3), 100) ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace millrace

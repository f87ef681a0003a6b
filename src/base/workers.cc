#include "base/workers.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <exception>
#include <memory>
#include <system_error>
#include <thread>

#include "base/dims.h"
#include "base/float_mode.h"
#include "base/threads.h"

namespace millrace {
namespace {

constexpr int kMostThreads = 256;
// Long enough to bridge the serial steps inside a run and the gap to a busy caller's next run. Waking a
// sleeper costs about 50 microseconds.
constexpr std::chrono::microseconds kSpinTime(300);
// A share's two ends fit in one atomic word.
constexpr int64_t kMostTasks = INT32_MAX;

void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

// Spins until `ready`, or gives up after kSpinTime.
template <typename Condition>
bool SpinUntil(const Condition& ready) {
  constexpr int kSpinsPerClockRead = 64;
  std::chrono::steady_clock::time_point deadline;
  for (int round = 0;; ++round) {
    for (int i = 0; i < kSpinsPerClockRead; ++i) {
      if (ready()) return true;
      Relax();
    }
    const auto now = std::chrono::steady_clock::now();
    if (round == 0) deadline = now + kSpinTime;
    if (now > deadline) return false;
  }
}

// One worker's tasks. It takes them from the front, and thieves from the back.
class alignas(64) Share {
 public:
  void Reset(uint64_t first, uint64_t last) { ends_.store(first | last << 32, std::memory_order_relaxed); }

  // Returns -1 when none is left.
  int64_t Take(bool from_front) {
    uint64_t ends = ends_.load(std::memory_order_relaxed);
    while ((ends & UINT32_MAX) < ends >> 32) {
      const uint64_t rest = from_front ? ends + 1 : ends - (uint64_t{1} << 32);
      if (ends_.compare_exchange_weak(ends, rest, std::memory_order_relaxed)) {
        return static_cast<int64_t>(from_front ? ends & UINT32_MAX : rest >> 32);
      }
    }
    return -1;
  }

 private:
  std::atomic<uint64_t> ends_{0};
};

class Pool {
 public:
  using Body = FunctionRef<void(int64_t, int)>;

  // Returns false, having done nothing, if another job has the pool.
  bool TryRun(int workers, int64_t tasks, const Body& body) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    workers_ = std::min(workers, Grow(workers));
    body_ = &body;
    for (int w = 0; w < workers_; ++w)
      seats_[w].share.Reset(tasks * w / workers_, tasks * (w + 1) / workers_);
    for (int w = 1; w < workers_; ++w) {
      if (seats_[w].state.exchange(kInvited) == kAsleep) seats_[w].state.notify_one();
    }
    Work(0);
    for (int w = 1; w < workers_; ++w) Dismiss(seats_[w]);
    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
    return true;
  }

 private:
  enum State : int { kIdle, kAsleep, kInvited, kWorking };
  struct Seat {
    Share share;
    alignas(64) std::atomic<int> state{kIdle};
  };

  // Returns how many workers there are; fewer than wanted if the system refuses a thread.
  int Grow(int wanted) {
    try {
      for (; started_ < wanted; ++started_)
        StartThread([this, worker = started_] { Serve(worker); }).detach();
    } catch (const std::exception&) {
      // The job still runs, on the threads that exist.
    }
    return started_;
  }

  void Serve(int worker) {
    const ScopedFloatMode mode;
    std::atomic<int>& state = seats_[worker].state;
    while (true) {
      int seen = kIdle;
      if (!SpinUntil([&] { return state.load(std::memory_order_relaxed) == kInvited; }) &&
          state.compare_exchange_strong(seen, kAsleep)) {
        state.wait(kAsleep);
      }
      seen = kInvited;
      if (state.compare_exchange_strong(seen, kWorking)) {
        Work(worker);
        state.store(kIdle, std::memory_order_release);
      }
    }
  }

  // An invitation that was not yet taken up is withdrawn, so the caller never waits for a thread to wake.
  static void Dismiss(Seat& seat) {
    int seen = kInvited;
    if (seat.state.compare_exchange_strong(seen, kIdle)) return;
    const auto done = [&] { return seat.state.load(std::memory_order_acquire) != kWorking; };
    if (SpinUntil(done)) return;
    while (!done()) std::this_thread::yield();
  }

  void Work(int worker) {
    try {
      for (int i = 0; i < workers_; ++i) {
        Share& share = seats_[(worker + i) % workers_].share;
        for (int64_t task = 0; (task = share.Take(i == 0)) >= 0;) (*body_)(task, worker);
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  std::atomic<bool> busy_{false};
  int started_ = 1;
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  alignas(64) int workers_ = 0;
  const Body* body_ = nullptr;
  Seat seats_[kMostThreads];
};

// Never destroyed: its threads run until the process ends. A forked child has none of them, and gets a new
// one.
Pool& ThePool() {
  static Pool* pool = [] {
    pthread_atfork(nullptr, nullptr, [] { new (pool) Pool; });
    return new Pool;
  }();
  return *pool;
}

// Reads up to two numbers from the start of a file; those that are missing stay as they are.
void ReadNumbers(const char* path, long& first, long& second) {
  if (FILE* file = std::fopen(path, "re")) {
    [[maybe_unused]] const int read = std::fscanf(file, "%ld %ld", &first, &second);
    std::fclose(file);
  }
}

int QuotaInCores() {
  long quota = 0;
  long period = 0;
  long unused = 0;
  ReadNumbers("/sys/fs/cgroup/cpu.max", quota, period);
  if (period == 0) {
    ReadNumbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota, unused);
    ReadNumbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us", period, unused);
  }
  return quota > 0 && period > 0 ? static_cast<int>(CeilDiv(quota, period)) : kMostThreads;
}

}  // namespace

int AvailableCores() {
  static const int cores = [] {
    cpu_set_t allowed;
    const int count = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                          ? CPU_COUNT(&allowed)
                          : static_cast<int>(std::thread::hardware_concurrency());
    return std::max(1, std::min(count, QuotaInCores()));
  }();
  return cores;
}

Workers::Workers(int count) : count_(std::min(count > 0 ? count : AvailableCores(), kMostThreads)) {}

void Workers::For(int64_t tasks, FunctionRef<void(int64_t, int)> body) const {
  if (count_ > 1 && tasks > 1 && tasks <= kMostTasks &&
      ThePool().TryRun(static_cast<int>(std::min<int64_t>(count_, tasks)), tasks, body)) {
    return;
  }
  for (int64_t task = 0; task < tasks; ++task) body(task, 0);
}

void Workers::ForRanges(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) const {
  grain = std::max<int64_t>(grain, 1);
  For(CeilDiv(count, grain),
      [&](int64_t task, int) { body(task * grain, std::min(count, (task + 1) * grain)); });
}

}  // namespace millrace

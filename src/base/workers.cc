#include "base/workers.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <system_error>
#include <thread>

#include "base/dims.h"
#include "base/float_mode.h"
#include "base/system_numbers.h"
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
class Share {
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

// Whether this thread is inside a task. A nested loop runs where it is.
thread_local bool is_in_task = false;

using Body = FunctionRef<void(int64_t, int)>;

// One call of Workers::For. It lives on the caller's stack.
struct Job {
  // A pool thread gets all that it needs from its seat, and reads the job only to steal or to fail: each
  // cache line that passes between cores costs about 100 ns.
  void Work(Body body, int worker, Share& own, bool steals) noexcept {
    is_in_task = true;
    try {
      for (int64_t task = 0; (task = own.Take(true)) >= 0;) body(task, worker);
      for (size_t i = 1; steals && i < shares.size(); ++i) {
        Share& other = *shares[(worker + i) % shares.size()];
        for (int64_t task = 0; (task = other.Take(false)) >= 0;) body(task, worker);
      }
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
    is_in_task = false;
  }

  SmallVector<Share*, 16> shares;
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
};

// A thread of the pool. A caller claims it for one job, so concurrent callers divide the threads among them.
class alignas(64) Seat {
 public:
  bool TryClaim() { return !is_claimed_.exchange(true, std::memory_order_acquire); }
  void GiveUp() { is_claimed_.store(false, std::memory_order_release); }

  // Returns false, and gives the seat up, if the system refuses a thread.
  bool Staff() {
    try {
      if (!has_thread_) StartThread([this] { Serve(); }).detach();
      return has_thread_ = true;
    } catch (const std::exception&) {
      GiveUp();
      return false;
    }
  }

  void Invite(Job& job, Body body, int worker, bool steals) {
    job_ = &job;
    body_ = body;
    worker_ = worker;
    steals_ = steals;
    if (state_.exchange(kInvited) == kAsleep) state_.notify_one();
  }

  // An invitation that was not yet taken up is withdrawn, so the caller never waits for a thread to wake.
  void Dismiss() {
    const auto done = [&] { return state_.load(std::memory_order_acquire) != kWorking; };
    int seen = state_.load(std::memory_order_relaxed);
    if (seen == kInvited && state_.compare_exchange_strong(seen, kIdle)) return;
    if (!SpinUntil(done)) {
      while (!done()) std::this_thread::yield();
    }
  }

  Share share;

 private:
  enum State : int { kIdle, kAsleep, kInvited, kWorking };

  void Serve() {
    const ScopedFloatMode mode;
    while (true) {
      int seen = kIdle;
      if (!SpinUntil([&] { return state_.load(std::memory_order_relaxed) == kInvited; }) &&
          state_.compare_exchange_strong(seen, kAsleep)) {
        state_.wait(kAsleep);
      }
      seen = kInvited;
      if (state_.compare_exchange_strong(seen, kWorking)) {
        job_->Work(*body_, worker_, share, steals_);
        state_.store(kIdle, std::memory_order_release);
      }
    }
  }

  std::atomic<int> state_ = kIdle;
  int worker_ = 0;
  Job* job_ = nullptr;
  std::optional<Body> body_;
  bool steals_ = false;
  // On a line of their own, which the spinning thread never reads.
  alignas(64) std::atomic<bool> is_claimed_ = false;
  bool has_thread_ = false;
};

// Counts the threads that are calling at once. More busy threads than cores would wait on each other.
class Crowd {
 public:
  // Returns how many callers there have lately been, this one included.
  int Enter() {
    const int now_inside = inside_.fetch_add(1, std::memory_order_relaxed) + 1;
    const int lately = lately_.load(std::memory_order_relaxed);
    if (now_inside == 1 && lately == 1) return 1;
    const auto now = std::chrono::steady_clock::now();
    if (now_inside < lately && now < until_.load(std::memory_order_relaxed)) return lately;
    lately_.store(now_inside, std::memory_order_relaxed);
    until_.store(now + kMemory, std::memory_order_relaxed);
    return now_inside;
  }
  void Leave() { inside_.fetch_sub(1, std::memory_order_relaxed); }

 private:
  // Long enough to bridge the serial steps between a caller's loops.
  static constexpr std::chrono::milliseconds kMemory{5};

  alignas(64) std::atomic<int> inside_ = 0;
  std::atomic<int> lately_ = 1;
  std::atomic<std::chrono::steady_clock::time_point> until_;
};

class Pool {
 public:
  void Run(int most_workers, int64_t tasks, Body body) {
    Job job;
    SmallVector<Seat*, 16> team;
    job.shares.reserve(most_workers);
    team.reserve(most_workers);
    const int threads = std::max(most_workers, AvailableCores());
    const auto wanted = std::min<int64_t>({most_workers, threads / crowd_.Enter(), tasks});
    alignas(64) Share own;
    job.shares.push_back(&own);
    for (Seat& seat : std::span(seats_).first(threads - 1)) {
      if (std::ssize(job.shares) >= wanted) break;
      if (!seat.TryClaim() || !seat.Staff()) continue;
      team.push_back(&seat);
      job.shares.push_back(&seat.share);
    }
    const int64_t workers = std::ssize(job.shares);
    for (int w = 0; w < workers; ++w) job.shares[w]->Reset(tasks * w / workers, tasks * (w + 1) / workers);
    for (int w = 1; w < workers; ++w) team[w - 1]->Invite(job, body, w, tasks > workers);
    job.Work(body, 0, own, true);
    // A seat's share may be reused once it is given up, so all must have finished before any is.
    for (Seat* seat : team) seat->Dismiss();
    for (Seat* seat : team) seat->GiveUp();
    crowd_.Leave();
    if (job.failure) std::rethrow_exception(job.failure);
  }

 private:
  Crowd crowd_;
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

int QuotaInCores() {
  auto [quota, period, unused] = ReadSystemNumbers("/sys/fs/cgroup/cpu.max");
  if (period == 0) {
    quota = ReadSystemNumbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us")[0];
    period = ReadSystemNumbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us")[0];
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
    return std::clamp(std::min(count, QuotaInCores()), 1, kMostThreads);
  }();
  return cores;
}

Workers::Workers(int count) : count_(std::min(count > 0 ? count : AvailableCores(), kMostThreads)) {}

void Workers::For(int64_t tasks, FunctionRef<void(int64_t, int)> body) const {
  if (count_ > 1 && tasks > 1 && tasks <= kMostTasks && !is_in_task)
    return ThePool().Run(count_, tasks, body);
  for (int64_t task = 0; task < tasks; ++task) body(task, 0);
}

void Workers::ForRanges(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) const {
  grain = std::max<int64_t>(grain, 1);
  For(CeilDiv(count, grain),
      [&](int64_t task, int) { body(task * grain, std::min(count, (task + 1) * grain)); });
}

}  // namespace millrace

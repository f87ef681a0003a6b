#include "remote/rpc/threads.h"

#include <grpc/support/log.h>
#include <pthread.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>

#include "base/threads.h"
#include "remote/rpc/grpc.h"

namespace millrace::remote {
namespace {

// Each request that runs or waits holds one. Idle streams and requests for tensors hold none.
constexpr int kMostThreads = 512;
constexpr std::chrono::seconds kIdleLifetime(30);
constexpr std::chrono::milliseconds kTickPeriod(100);

std::atomic<bool> is_forked = false;
thread_local bool is_poller = false;

// Never destroyed, since its threads outlive main.
class Pollers {
 public:
  static Pollers& Get() {
    static auto* const pollers = new Pollers;
    return *pollers;
  }

  grpc_completion_queue* queue() const { return queue_; }

  void HandOver() {
    std::unique_lock lock(mutex_);
    if (idle_ > 0) {
      is_vacant_ = true;
      lock.unlock();
      vacancy_.notify_one();
    } else {
      if (threads_ >= kMostThreads)
        Fail(Code::kResourceExhausted, "this process is already serving {} requests", kMostThreads);
      AddThread();
    }
    is_poller = false;
  }

 private:
  Pollers() {
    // A host that uses gRPC itself keeps its log.
    if (grpc_is_initialized() == 0 && std::getenv("GRPC_VERBOSITY") == nullptr)
      gpr_set_log_function([](gpr_log_func_args*) {});
    WithSignalsBlocked([] { grpc_init(); });
    queue_ = grpc_completion_queue_create_for_next(nullptr);
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
    const std::lock_guard lock(mutex_);
    AddThread();
  }

  void AddThread() {
    StartThread([this] {
      do {
        for (is_poller = true; is_poller;) RunNextEvent();
      } while (WaitForVacancy());
    }).detach();
    ++threads_;
  }

  void RunNextEvent() {
    const grpc_event event = grpc_completion_queue_next(queue_, gpr_inf_future(GPR_CLOCK_MONOTONIC), nullptr);
    if (event.type != GRPC_OP_COMPLETE) return;
    const std::unique_ptr<Completion> completion(static_cast<Completion*>(event.tag));
    try {
      (*completion)(event.success != 0);
    } catch (...) {
      // Completions report their own errors, and get here only if memory for the report runs out.
    }
  }

  bool WaitForVacancy() {
    std::unique_lock lock(mutex_);
    ++idle_;
    const bool is_needed = vacancy_.wait_for(lock, kIdleLifetime, [&] { return is_vacant_; });
    --idle_;
    is_vacant_ = false;
    if (!is_needed) --threads_;
    return is_needed;
  }

  grpc_completion_queue* queue_;
  std::mutex mutex_;
  std::condition_variable vacancy_;
  bool is_vacant_ = false;
  int idle_ = 0;
  int threads_ = 0;
};

class Ticker {
 public:
  void Add(std::weak_ptr<Periodic> periodic) {
    const std::lock_guard lock(mutex_);
    if (listed_.empty()) StartThread([this] { Run(); }).detach();
    listed_.push_back(std::move(periodic));
  }

 private:
  // Ends when the list is empty.
  void Run() {
    while (true) {
      std::this_thread::sleep_for(kTickPeriod);
      bool is_done = false;
      Attempt([&] {
        const std::vector<std::weak_ptr<Periodic>> living = Living();
        is_done = living.empty();
        for (const std::weak_ptr<Periodic>& weak : living) {
          if (const std::shared_ptr<Periodic> periodic = weak.lock())
            Attempt([&] { periodic->Tick(Clock::now()); });
        }
      });
      if (is_done) return;
    }
  }

  static void Attempt(FunctionRef<void()> work) noexcept {
    try {
      work();
    } catch (...) {
      // The next tick tries again.
    }
  }

  std::vector<std::weak_ptr<Periodic>> Living() {
    const std::lock_guard lock(mutex_);
    std::erase_if(listed_, [](const std::weak_ptr<Periodic>& weak) { return weak.expired(); });
    return listed_;
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<Periodic>> listed_;
};

}  // namespace

grpc_completion_queue* TheQueue() {
  RequireNotForked();
  return Pollers::Get().queue();
}

void MayBlock() {
  if (is_poller) Pollers::Get().HandOver();
}

bool IsForked() { return is_forked.load(std::memory_order_relaxed); }

void RequireNotForked() {
  if (IsForked())
    Fail(Code::kFailedPrecondition,
         "a process that was forked from one in a cluster cannot reach other tasks");
}

void StartTicking(std::weak_ptr<Periodic> periodic) {
  static auto* const ticker = new Ticker;
  ticker->Add(std::move(periodic));
}

}  // namespace millrace::remote

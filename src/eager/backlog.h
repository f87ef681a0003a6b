#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>

#include "base/error.h"

namespace millrace::eager {

// A sequence of ops that other tasks have yet to finish. Each task runs its part in order. After a failure it
// takes no more ops until ClearError.
class Backlog {
 public:
  static constexpr size_t kDefaultMostOps = 4096;
  static constexpr size_t kMostBytes = size_t{256} << 20;

  explicit Backlog(size_t most_ops = kDefaultMostOps) : most_ops_(most_ops) {}
  ~Backlog() { WaitQuietly(); }

  // Waits for room.
  void Begin(size_t bytes);
  // `error` is null if they succeeded.
  void End(size_t ops, size_t bytes, const std::shared_ptr<const Error>& error);

  bool has_failed() const { return has_failed_.load(std::memory_order_acquire); }
  // Null unless one has failed.
  std::shared_ptr<const Error> error();
  // Waits for every op, and throws if one has failed.
  void Wait();
  void WaitQuietly() { LockWhenIdle(); }
  void ClearError();

 private:
  std::unique_lock<std::mutex> LockWhenIdle();

  const size_t most_ops_;
  std::atomic<bool> has_failed_ = false;
  std::mutex mutex_;
  std::condition_variable has_progress_;
  size_t ops_ = 0;
  size_t bytes_ = 0;
  std::shared_ptr<const Error> error_;
};

}  // namespace millrace::eager

#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "eager/backlog.h"
#include "eager/queued_op.h"

namespace millrace::eager {

// Runs ops in order: at once, or, if it is async, on a thread of its own that starts with the first queued
// op.
//
// The first op to fail in an async executor poisons its own outputs and those of all that are queued behind
// it. The executor then refuses ops, with that error, until ClearError.
//
// A fork waits for the queued ops, so that the child inherits finished handles and can start its own thread.
class Executor {
 public:
  // Execute blocks while `most_queued` ops are waiting; 0 leaves the bound to the executor.
  explicit Executor(bool is_async, int most_queued = 0);
  // Waits for the queued ops.
  ~Executor();

  bool is_async() const { return is_async_; }

  // Writes a new handle for each of the op's outputs.
  void Execute(std::shared_ptr<const PreparedOp> op, std::span<Handle* const> inputs,
               const NamedDevice& device, std::span<Handle*> outputs);
  // Waits for the queued ops, and throws if one has failed.
  void Wait();
  void WaitQuietly();
  void ClearError();

  // The ops that an async executor has passed on to other tasks. It waits for them, and fails with them.
  Backlog& backlog() { return backlog_; }
  void ThrowIfFailed() {
    if (failed_.load(std::memory_order_acquire) || backlog_.has_failed()) Wait();
  }

 private:
  class ForkHandlers;

  void Enqueue(QueuedOp queued);
  std::unique_lock<std::mutex> LockWhenIdle();
  void RecordFailure();
  void Serve();
  void RunBatch(std::span<QueuedOp> batch);
  void Finish(std::span<QueuedOp> ops);

  const bool is_async_;
  const size_t most_queued_;
  // Ops that are queued or running.
  std::atomic<size_t> unfinished_ = 0;
  std::atomic<bool> failed_ = false;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_progress_;
  std::vector<QueuedOp> queue_;
  size_t queued_bytes_ = 0;
  std::shared_ptr<const Error> error_;
  bool is_closing_ = false;
  bool is_forking_ = false;
  std::thread thread_;
  OpFuser fuser_;
  Backlog backlog_;
};

}  // namespace millrace::eager

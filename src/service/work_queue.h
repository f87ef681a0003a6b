#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace millrace::service {

// Runs jobs in order on one thread, which starts with the first. Safe from many threads.
class WorkQueue {
 public:
  // Finishes the jobs that are waiting.
  ~WorkQueue();

  // The job must not throw.
  void Push(std::function<void()> job);

 private:
  // No job once the queue is closed and empty.
  std::function<void()> Take();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  bool is_closed_ = false;
  std::thread thread_;
};

}  // namespace millrace::service

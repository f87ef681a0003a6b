#include "service/work_queue.h"

#include "base/threads.h"

namespace millrace::service {

WorkQueue::~WorkQueue() {
  {
    const std::lock_guard lock(mutex_);
    is_closed_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void WorkQueue::Push(std::function<void()> job) {
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) {
    thread_ = StartThread([this] {
      while (const std::function<void()> next = Take()) next();
    });
  }
  jobs_.push_back(std::move(job));
  changed_.notify_one();
}

std::function<void()> WorkQueue::Take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_closed_ || !jobs_.empty(); });
  if (jobs_.empty()) return nullptr;
  std::function<void()> job = std::move(jobs_.front());
  jobs_.pop_front();
  return job;
}

}  // namespace millrace::service

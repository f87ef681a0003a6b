#include "eager/backlog.h"

namespace millrace::eager {

void Backlog::Begin(size_t bytes) {
  std::unique_lock lock(mutex_);
  has_progress_.wait(lock, [&] { return ops_ < most_ops_ && bytes_ <= kMostBytes; });
  ++ops_;
  bytes_ += bytes;
}

void Backlog::End(size_t ops, size_t bytes, const std::shared_ptr<const Error>& error) {
  // The lock is held to the end, since whoever waits may then destroy this.
  const std::lock_guard lock(mutex_);
  if (error && !error_) {
    error_ = error;
    has_failed_ = true;
  }
  ops_ -= ops;
  bytes_ -= bytes;
  has_progress_.notify_all();
}

std::unique_lock<std::mutex> Backlog::LockWhenIdle() {
  std::unique_lock lock(mutex_);
  has_progress_.wait(lock, [&] { return ops_ == 0; });
  return lock;
}

std::shared_ptr<const Error> Backlog::error() {
  const std::lock_guard lock(mutex_);
  return error_;
}

void Backlog::Wait() {
  const std::unique_lock lock = LockWhenIdle();
  if (error_) throw *error_;
}

void Backlog::ClearError() {
  if (!has_failed()) return;
  const std::unique_lock lock = LockWhenIdle();
  error_ = nullptr;
  has_failed_ = false;
}

}  // namespace millrace::eager

#include "service/replica_group.h"

namespace millrace::service {

void ReplicaGroup::Run(int replica, const std::function<void(const Replica&)>& body) {
  try {
    const Replica own = {replica, rendezvous_, {.requested = &is_stopped_}};
    own.cancellation.ThrowIfStopped();
    body(own);
  } catch (...) {
    Stop(count_ == 1 ? CurrentError() : CurrentError().Within(fmt::format("replica {}", replica)));
  }
  rendezvous_.Leave(replica);
  NoteEnd();
}

void ReplicaGroup::NoteEnd() {
  const std::lock_guard lock(mutex_);
  if (--running_ == 0) done_.notify_all();
}

void ReplicaGroup::Stop(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (running_ == 0) return;
  rendezvous_.Abort(error);
  is_stopped_ = true;
}

void ReplicaGroup::KeepOnly(const std::vector<int>& replicas) {
  rendezvous_.KeepOnly(replicas);
  running_ = static_cast<int>(replicas.size()) + 1;
}

void ReplicaGroup::Conclude(const std::optional<Error>& outcome) {
  if (outcome) Stop(*outcome);
  {
    const std::lock_guard lock(mutex_);
    is_concluded_ = true;
    outcome_ = outcome;
  }
  NoteEnd();
}

std::optional<Error> ReplicaGroup::failure() const {
  const std::lock_guard lock(mutex_);
  return is_concluded_ ? outcome_ : rendezvous_.failure();
}

bool ReplicaGroup::is_done() const {
  const std::lock_guard lock(mutex_);
  return running_ == 0;
}

void ReplicaGroup::Wait() const {
  std::unique_lock lock(mutex_);
  done_.wait(lock, [&] { return running_ == 0; });
  lock.unlock();
  if (const std::optional<Error> error = failure()) throw *error;
}

}  // namespace millrace::service

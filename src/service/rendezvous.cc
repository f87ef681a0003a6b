#include "service/rendezvous.h"

namespace millrace::service {

void LocalRendezvous::Send(int from, int to, int tag, Tensor tensor) {
  const std::lock_guard lock(mutex_);
  Seat& seat = seats_[to];
  seat.inboxes[from].push_back({tag, std::move(tensor)});
  if (seat.awaited == from) {
    seat.awaited.reset();
    seat.woken.notify_one();
  }
}

Tensor LocalRendezvous::Receive(int from, int to, int tag) {
  std::unique_lock lock(mutex_);
  Seat& seat = seats_[to];
  std::deque<Message>& inbox = seat.inboxes[from];
  if (inbox.empty()) {
    seat.awaited = from;
    AbortIfStuckLocked();
    seat.woken.wait(lock, [&] { return failure_ || !inbox.empty(); });
  }
  if (!failure_ && inbox.front().tag != tag) {
    AbortLocked({Code::kAborted, fmt::format("replicas {} and {} reached different collectives", to, from)});
  }
  if (failure_) throw *failure_;
  Tensor tensor = std::move(inbox.front().tensor);
  inbox.pop_front();
  return tensor;
}

void LocalRendezvous::Leave(int replica) {
  const std::lock_guard lock(mutex_);
  seats_[replica].has_left = true;
  AbortIfStuckLocked();
}

void LocalRendezvous::Abort(const Error& error) {
  const std::lock_guard lock(mutex_);
  AbortLocked(error);
}

std::optional<Error> LocalRendezvous::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void LocalRendezvous::AbortLocked(const Error& error) {
  if (!failure_) failure_ = error;
  for (Seat& seat : seats_) seat.woken.notify_one();
}

// Replicas that took different branches may wait for each other, or for one that has finished.
void LocalRendezvous::AbortIfStuckLocked() {
  const auto is_running = [](const Seat& seat) { return !seat.has_left && !seat.awaited; };
  if (std::any_of(seats_.begin(), seats_.end(), is_running)) return;
  for (size_t replica = 0; replica < seats_.size(); ++replica) {
    if (const std::optional<int> awaited = seats_[replica].awaited) {
      return AbortLocked(
          {Code::kAborted,
           fmt::format("replica {} is in a collective that replica {} never reaches", replica, *awaited)});
    }
  }
}

}  // namespace millrace::service

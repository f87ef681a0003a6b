#include "service/rendezvous.h"

namespace millrace::service {

void LocalRendezvous::Send(int from, int to, int tag, Tensor tensor) {
  const std::lock_guard lock(mutex_);
  Seat& seat = seats_[to];
  if (seat.is_elsewhere) return outbox_.push_back({from, to, tag, std::move(tensor)});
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
    NotePauseLocked();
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
  NotePauseLocked();
}

void LocalRendezvous::Abort(const Error& error) {
  const std::lock_guard lock(mutex_);
  AbortLocked(error);
}

std::optional<Error> LocalRendezvous::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void LocalRendezvous::KeepOnly(const std::vector<int>& replicas) {
  is_spread_ = true;
  for (Seat& seat : seats_) seat.is_elsewhere = true;
  for (const int replica : replicas) seats_[replica].is_elsewhere = false;
}

std::optional<LocalRendezvous::Pause> LocalRendezvous::AwaitPause(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  if (!paused_.wait_for(lock, patience, [&] { return failure_ || IsPausedLocked(); })) return std::nullopt;
  return Pause{std::exchange(outbox_, {}), WaitLocked(), failure_};
}

void LocalRendezvous::AbortLocked(const Error& error) {
  if (!failure_) failure_ = error;
  for (Seat& seat : seats_) seat.woken.notify_one();
  paused_.notify_one();
}

bool LocalRendezvous::IsPausedLocked() const {
  return std::all_of(seats_.begin(), seats_.end(),
                     [](const Seat& seat) { return seat.is_elsewhere || seat.has_left || seat.awaited; });
}

std::string LocalRendezvous::WaitLocked() const {
  for (size_t replica = 0; replica < seats_.size(); ++replica) {
    if (const std::optional<int> awaited = seats_[replica].awaited)
      return fmt::format("replica {} is in a collective that replica {} never reaches", replica, *awaited);
  }
  return "";
}

// Replicas that took different branches may wait for each other, or for one that has finished.
void LocalRendezvous::NotePauseLocked() {
  if (!IsPausedLocked()) return;
  if (is_spread_) return paused_.notify_one();
  if (const std::string wait = WaitLocked(); !wait.empty()) AbortLocked({Code::kAborted, wait});
}

}  // namespace millrace::service

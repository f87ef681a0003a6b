#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "base/tensor.h"

namespace millrace::service {

// How the replicas of one execution pass tensors. What one sends another arrives in order, and a tag names
// the collective that it belongs to.
class Rendezvous {
 public:
  // Never waits.
  virtual void Send(int from, int to, int tag, Tensor tensor) = 0;
  // Throws rather than wait for what cannot come.
  virtual Tensor Receive(int from, int to, int tag) = 0;

 protected:
  ~Rendezvous() = default;
};

// For replicas that are threads of this process. They share the tensors, and nothing is copied. What they
// send to replicas in other processes waits in an outbox.
class LocalRendezvous final : public Rendezvous {
 public:
  struct Parcel {
    int from;
    int to;
    int tag;
    Tensor tensor;
  };
  // When none of the replicas here can go on.
  struct Pause {
    std::vector<Parcel> outbox;
    // What one of them waits for, as an error would say it. Empty if all have left.
    std::string wait;
    std::optional<Error> failure;
  };

  explicit LocalRendezvous(int replicas) : seats_(replicas) {}

  void Send(int from, int to, int tag, Tensor tensor) override;
  Tensor Receive(int from, int to, int tag) override;

  // Says that the replica will send no more.
  void Leave(int replica);
  // Makes every Receive throw, now and later. The first error is kept.
  void Abort(const Error& error);
  std::optional<Error> failure() const;

  // Before any replica runs: says that all but these are in other processes, where more may come from.
  void KeepOnly(const std::vector<int>& replicas);
  // None if they are still running after `patience`.
  std::optional<Pause> AwaitPause(std::chrono::milliseconds patience);

 private:
  struct Message {
    int tag;
    Tensor tensor;
  };
  struct Seat {
    // By sender.
    std::map<int, std::deque<Message>> inboxes;
    // The sender that it is blocked on.
    std::optional<int> awaited;
    bool has_left = false;
    bool is_elsewhere = false;
    std::condition_variable woken;
  };

  void AbortLocked(const Error& error);
  bool IsPausedLocked() const;
  std::string WaitLocked() const;
  void NotePauseLocked();

  mutable std::mutex mutex_;
  std::vector<Seat> seats_;
  std::optional<Error> failure_;
  bool is_spread_ = false;
  std::vector<Parcel> outbox_;
  std::condition_variable paused_;
};

}  // namespace millrace::service

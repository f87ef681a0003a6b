#pragma once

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

// For replicas that are threads of this process. They share the tensors, and nothing is copied.
class LocalRendezvous final : public Rendezvous {
 public:
  explicit LocalRendezvous(int replicas) : seats_(replicas) {}

  void Send(int from, int to, int tag, Tensor tensor) override;
  Tensor Receive(int from, int to, int tag) override;

  // Says that the replica will send no more.
  void Leave(int replica);
  // Makes every Receive throw, now and later. The first error is kept.
  void Abort(const Error& error);
  std::optional<Error> failure() const;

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
    std::condition_variable woken;
  };

  void AbortLocked(const Error& error);
  void AbortIfStuckLocked();

  mutable std::mutex mutex_;
  std::vector<Seat> seats_;
  std::optional<Error> failure_;
};

}  // namespace millrace::service

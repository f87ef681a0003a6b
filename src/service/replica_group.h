#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

#include "base/cancellation.h"
#include "service/rendezvous.h"

namespace millrace::service {

// What a running replica knows of the others.
struct Replica {
  int id;
  Rendezvous& rendezvous;
  Cancellation cancellation;
};

// The replicas of one execution, which succeed or fail together. Safe from many threads.
class ReplicaGroup {
 public:
  explicit ReplicaGroup(int count) : count_(count), rendezvous_(count), running_(count) {}

  // To be called once for each replica. If the body throws, the others are stopped.
  void Run(int replica, const std::function<void(const Replica&)>& body);
  // Ends the loops and collectives of all that are running, unless they are done.
  void Stop(const Error& error);

  // Before any runs: says that only these replicas are in this process. The group is then not done before
  // Conclude, whose outcome is that of all the processes and stands whatever happens here.
  void KeepOnly(const std::vector<int>& replicas);
  void Conclude(const std::optional<Error>& outcome);
  LocalRendezvous& rendezvous() { return rendezvous_; }

  bool is_done() const;
  std::optional<Error> failure() const;
  // Throws the first error, once all have ended.
  void Wait() const;

 private:
  void NoteEnd();

  int count_;
  LocalRendezvous rendezvous_;
  std::atomic<bool> is_stopped_ = false;
  mutable std::mutex mutex_;
  mutable std::condition_variable done_;
  int running_;
  bool is_concluded_ = false;
  std::optional<Error> outcome_;
};

}  // namespace millrace::service

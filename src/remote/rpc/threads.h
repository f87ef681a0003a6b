#pragma once

#include <memory>

#include "remote/rpc/settings.h"

// One thread at a time polls gRPC for the whole process, and runs what it finds itself: passing a small op to
// another thread would cost more than the op.
namespace millrace::remote {

// Call this before work that may take long or wait. If this thread is the one that polls, another takes over.
// Throws RESOURCE_EXHAUSTED if too many are at work already.
void MayBlock();

// gRPC's threads and sockets are of no use in a child of fork.
bool IsForked();
// Throws FAILED_PRECONDITION.
void RequireNotForked();

class Periodic {
 public:
  virtual ~Periodic() = default;
  // It must not wait for a peer.
  virtual void Tick(Clock::time_point now) = 0;
};

// Calls it ten times a second for as long as it lives.
void StartTicking(std::weak_ptr<Periodic> periodic);

}  // namespace millrace::remote

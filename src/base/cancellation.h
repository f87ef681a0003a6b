#pragma once

#include <atomic>
#include <chrono>

#include "base/error.h"

namespace millrace {

// Why a run might have to stop early. Every loop that a model controls polls it.
struct Cancellation {
  using Clock = std::chrono::steady_clock;

  const std::atomic<bool>* requested = nullptr;
  Clock::time_point deadline = Clock::time_point::max();

  void ThrowIfStopped() const {
    if (requested != nullptr && requested->load(std::memory_order_relaxed)) {
      Fail(Code::kCancelled, "the run was cancelled");
    }
    if (deadline != Clock::time_point::max() && Clock::now() > deadline) {
      Fail(Code::kDeadlineExceeded, "the run passed its timeout");
    }
  }
};

}  // namespace millrace

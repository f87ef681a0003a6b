#include "cpu/plan/replicas.h"

#include <chrono>

namespace millrace::cpu {

Replica::~Replica() {
  if (index_ == 0) shared_.progress[0].products.store(kFinished, std::memory_order_release);
}

std::byte* Replica::Begin(int64_t bytes) {
  if (bytes > shared_.log_bytes - log_used_) return nullptr;
  ++products_;
  log_used_ += bytes;
  return shared_.log + log_used_ - bytes;
}

bool Replica::Await(int other) const {
  // Several times as long as a part of a product takes. By then the other has lost its core.
  constexpr std::chrono::microseconds kPatience(50);
  constexpr int kSpinsPerClockRead = 1024;
  std::chrono::steady_clock::time_point deadline;
  for (int64_t spin = 1;; ++spin) {
    const int64_t done = shared_.progress[other].products.load(std::memory_order_acquire);
    // Replica 0 may have ended by an error, before it wrote this part.
    if (done == kFinished || done == 0 || done < products_ - 1) return false;
    if (done >= products_) return true;
    if (spin % kSpinsPerClockRead != 0) continue;
    const auto now = std::chrono::steady_clock::now();
    if (spin == kSpinsPerClockRead) deadline = now + kPatience;
    if (now > deadline) return false;
  }
}

}  // namespace millrace::cpu

#pragma once

#include <atomic>
#include <memory>

#include "base/buffer.h"

namespace millrace::cpu {

// The idle arenas of one size. All plans that need about that size share them, so memory grows with the runs
// that happen at once and not with the plans that are cached, and goes when the last such plan does.
class ArenaPool {
 public:
  static std::shared_ptr<ArenaPool> For(size_t bytes);

  explicit ArenaPool(size_t bytes) : bytes_(bytes) {}
  ~ArenaPool();

  class Lease {
   public:
    explicit Lease(ArenaPool& pool);
    ~Lease();
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    std::byte* data() const { return arena_->data(); }

   private:
    ArenaPool& pool_;
    std::unique_ptr<Buffer> arena_;
  };

 private:
  // More runs than this at once have their arenas freed after them.
  static constexpr size_t kMostIdle = 64;

  size_t bytes_;
  std::atomic<Buffer*> idle_[kMostIdle] = {};
};

}  // namespace millrace::cpu

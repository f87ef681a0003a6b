#include "cpu/plan/arena_pool.h"

#include <bit>
#include <map>
#include <mutex>

#include "base/dims.h"

namespace millrace::cpu {

std::shared_ptr<ArenaPool> ArenaPool::For(size_t bytes) {
  // The sizes are powers of two, as pages that no plan touches cost nothing. Past a gigabyte the system may
  // refuse them all the same, so there the steps are finer.
  constexpr int64_t kCoarsest = int64_t{1} << 30;
  const size_t size = bytes <= kCoarsest ? std::bit_ceil(bytes) : RoundUp(bytes, kCoarsest / 4);
  struct Registry {
    std::mutex mutex;
    std::map<size_t, std::weak_ptr<ArenaPool>> pools;
  };
  static Registry& registry = *new Registry;
  const std::lock_guard lock(registry.mutex);
  std::shared_ptr<ArenaPool> pool = registry.pools[size].lock();
  if (!pool) registry.pools[size] = pool = std::make_shared<ArenaPool>(size);
  return pool;
}

ArenaPool::~ArenaPool() {
  for (const auto& slot : idle_) delete slot.load();
}

ArenaPool::Lease::Lease(ArenaPool& pool) : pool_(pool) {
  for (auto& slot : pool.idle_) {
    if (slot.load(std::memory_order_relaxed) != nullptr) arena_.reset(slot.exchange(nullptr));
    if (arena_) return;
  }
  arena_ = std::make_unique<Buffer>(Buffer::Allocate(pool.bytes_));
}

ArenaPool::Lease::~Lease() {
  Buffer* arena = arena_.release();
  for (auto& slot : pool_.idle_) {
    Buffer* empty = nullptr;
    if (slot.compare_exchange_strong(empty, arena)) return;
  }
  delete arena;
}

}  // namespace millrace::cpu

#include "eager/lent_buffers.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

namespace millrace::eager::lent_buffers {
namespace {

std::atomic<size_t> queued_ops = 0;
std::atomic<bool> holds_any = false;
std::mutex mutex;

// Never destroyed: at exit the client's runtime may be gone.
std::vector<Buffer>& Held() {
  static auto* const held = new std::vector<Buffer>;
  return *held;
}

}  // namespace

void BeginOp() { ++queued_ops; }
void EndOps(size_t count) { queued_ops -= count; }

void Hold(const Buffer& buffer) {
  const std::lock_guard lock(mutex);
  if (std::find(Held().begin(), Held().end(), buffer) == Held().end()) Held().push_back(buffer);
  holds_any = true;
}

void Release() {
  if (!holds_any.load(std::memory_order_relaxed)) return;
  // Declared before the lock, so that deallocators run outside it.
  std::vector<Buffer> released;
  const std::lock_guard lock(mutex);
  const bool is_idle = queued_ops == 0;
  std::vector<Buffer>& held = Held();
  const auto free =
      std::partition(held.begin(), held.end(), [&](const Buffer& b) { return !is_idle && !b.is_unique(); });
  released.assign(std::make_move_iterator(free), std::make_move_iterator(held.end()));
  held.erase(free, held.end());
  holds_any = !held.empty();
}

}  // namespace millrace::eager::lent_buffers

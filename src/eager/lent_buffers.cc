#include "eager/lent_buffers.h"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>

namespace millrace::eager::lent_buffers {
namespace {

std::atomic<size_t> queued_ops = 0;
std::atomic<bool> holds_any = false;
std::mutex mutex;

// Never destroyed: at exit the client's runtime may be gone. A list, so that Release, which destructors call,
// needs no memory.
std::list<Buffer>& Held() {
  static auto* const held = new std::list<Buffer>;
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
  std::list<Buffer> released;
  const std::lock_guard lock(mutex);
  const bool is_idle = queued_ops == 0;
  std::list<Buffer>& held = Held();
  const auto free =
      std::partition(held.begin(), held.end(), [&](const Buffer& b) { return !is_idle && !b.is_unique(); });
  released.splice(released.end(), held, free, held.end());
  holds_any = !held.empty();
}

}  // namespace millrace::eager::lent_buffers

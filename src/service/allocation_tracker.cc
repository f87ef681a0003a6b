#include "service/allocation_tracker.h"

#include <atomic>
#include <mutex>

namespace millrace::service {
namespace {

std::atomic<uint64_t> last_handle = 0;

[[noreturn]] void FailOnHandle(uint64_t handle) {
  Fail(Code::kNotFound, "the data handle {} was unregistered, or is not one of this service's", handle);
}

}  // namespace

uint64_t AllocationTracker::Register(Allocation allocation) {
  auto shared = std::make_shared<const Allocation>(std::move(allocation));
  const uint64_t handle = ++last_handle;
  const std::lock_guard lock(mutex_);
  allocations_.emplace(handle, std::move(shared));
  return handle;
}

std::shared_ptr<const Allocation> AllocationTracker::Resolve(uint64_t handle) const {
  const std::shared_lock lock(mutex_);
  const auto found = allocations_.find(handle);
  if (found == allocations_.end()) FailOnHandle(handle);
  return found->second;
}

std::vector<uint64_t> AllocationTracker::DeconstructTuple(uint64_t handle) {
  const std::shared_ptr<const Allocation> tuple = Resolve(handle);
  const auto& spread_shape = tuple->spread_shape;
  std::vector<uint64_t> handles(spread_shape ? spread_shape->elements().size()
                                             : tuple->replicas[0].elements().size());
  for (size_t i = 0; i < handles.size(); ++i) {
    Allocation element = {tuple->devices};
    if (spread_shape) element.spread_shape = spread_shape->elements()[i];
    for (const Buffers& replica : tuple->replicas)
      element.replicas.push_back(replica.is_tuple() ? replica.elements()[i] : Buffers());
    handles[i] = Register(std::move(element));
  }
  return handles;
}

void AllocationTracker::Unregister(uint64_t handle) {
  std::unique_lock lock(mutex_);
  const auto entry = allocations_.extract(handle);
  // Nobody need wait while the buffers are freed.
  lock.unlock();
  if (entry.empty()) FailOnHandle(handle);
}

size_t AllocationTracker::size() const {
  const std::shared_lock lock(mutex_);
  return allocations_.size();
}

}  // namespace millrace::service

#pragma once

#include <memory>
#include <optional>
#include <shared_mutex>
#include <unordered_map>
#include <vector>

#include "base/tensor.h"
#include "hlo/tree.h"
#include "ir/computation.h"

namespace millrace::service {

using Buffers = hlo::Tree<Tensor>;

// One value of each replica.
struct Allocation {
  std::vector<int> devices;
  std::vector<Buffers> replicas;
  // Set if the replicas are spread over the processes of a job. Those of the others are then left unset.
  std::optional<hlo::Tree<ir::Type>> spread_shape;
};

// Owns what data handles name. Safe from many threads.
class AllocationTracker {
 public:
  // No handle is given twice in a process, so a stale one, or another tracker's, never names something else.
  uint64_t Register(Allocation allocation);

  // These throw NOT_FOUND for a handle that is not registered.

  // The buffers live for as long as the pointer does.
  std::shared_ptr<const Allocation> Resolve(uint64_t handle) const;
  std::vector<uint64_t> DeconstructTuple(uint64_t handle);
  void Unregister(uint64_t handle);

  size_t size() const;

 private:
  mutable std::shared_mutex mutex_;
  std::unordered_map<uint64_t, std::shared_ptr<const Allocation>> allocations_;
};

}  // namespace millrace::service

#include "gpu/plan/constants.h"

namespace millrace::gpu {

std::shared_ptr<const Tensor> Constants::Share(const Tensor& literal) {
  const std::lock_guard lock(mutex_);
  if (copies_.size() > 2 * size_after_purge_) {
    std::erase_if(copies_, [](const auto& entry) { return entry.second.expired(); });
    size_after_purge_ = copies_.size();
  }
  std::weak_ptr<const Tensor>& known = copies_[{literal.bytes(), literal.byte_size()}];
  if (std::shared_ptr<const Tensor> copy = known.lock()) return copy;
  // The copy keeps the literal, so that its address cannot come to mean other numbers.
  const auto both = std::make_shared<std::pair<Tensor, Tensor>>(literal, literal.In(&memory_));
  std::shared_ptr<const Tensor> copy(both, &both->second);
  known = copy;
  return copy;
}

}  // namespace millrace::gpu

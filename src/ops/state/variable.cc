#include "ops/state/variable.h"

#include <algorithm>

namespace millrace::ops {

Tensor Variable::Read() const {
  const std::lock_guard lock(mutex_);
  return ReadLocked();
}

bool Variable::is_initialized() const {
  const std::lock_guard lock(mutex_);
  return bool{value_};
}

void Variable::Assign(Tensor value) {
  const std::lock_guard lock(mutex_);
  AssignLocked(std::move(value));
}

const Tensor& Variable::ReadLocked() const {
  if (!value_) Fail(Code::kFailedPrecondition, "the variable '{}' is uninitialized, or was destroyed", name_);
  return value_;
}

void Variable::AssignLocked(Tensor value) {
  if (value) {
    Require(value.dtype() == dtype_, "cannot assign {} to the {} variable '{}'", value.dtype(), dtype_,
            name_);
  }
  // A client may reuse the memory that it lent, and expects its deallocator to be called on its own thread.
  value_ = value.buffer().is_adopted() ? value.Clone() : std::move(value);
  version_.fetch_add(1, std::memory_order_release);
  if (std::exchange(captured_, false)) {
    // Each wasted capture makes the next wait four times as long, so compiling stays a small share of the
    // time.
    constexpr int64_t kFirstPatience = 64;
    constexpr int64_t kMostPatience = int64_t{1} << 40;
    patience_ = std::clamp(patience_ * 4, kFirstPatience, kMostPatience);
  }
  reads_until_settled_.store(patience_, std::memory_order_relaxed);
}

}  // namespace millrace::ops

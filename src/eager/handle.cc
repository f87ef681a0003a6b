#include "eager/handle.h"

namespace millrace::eager {

const NamedDevice& Handle::backing_device() const {
  if (device_.device->memory() == nullptr) return device_;
  return Wait().is_on_host() ? runtime::NamedCpu() : device_;
}

const Tensor& Handle::WaitUntilSettled() const {
  state_.wait(kPending);
  if (error_) throw *error_;
  return tensor_;
}

void Handle::Settle(State state) {
  state_.store(state);
  state_.notify_all();
}

}  // namespace millrace::eager

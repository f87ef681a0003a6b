#include "eager/handle.h"

namespace millrace::eager {

const NamedDevice& Handle::backing_device() const {
  if (is_remote() || device_.device->memory() == nullptr) return device_;
  return Wait().is_on_host() ? runtime::NamedCpu() : device_;
}

const Tensor& Handle::WaitUntilSettled() const {
  if (is_remote()) return copies()->Fetch();
  state_.wait(kPending);
  if (error_) throw *error_;
  return tensor_;
}

void Handle::SetCopies(std::unique_ptr<RemoteCopies> copies) {
  RemoteCopies* none = nullptr;
  RemoteCopies* fresh = copies.release();
  if (!copies_.compare_exchange_strong(none, fresh)) delete fresh;
}

void Handle::Settle(State state) {
  state_.store(state);
  state_.notify_all();
}

}  // namespace millrace::eager

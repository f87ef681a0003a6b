#include "gpu/plan/runner.h"

namespace millrace::gpu {
namespace {

// A long loop waits for the device this often, so that a timeout or a failed check does not go unseen behind
// a long queue.
constexpr int64_t kTripsBetweenWaits = 1024;

struct SomeCheckFailed {};

}  // namespace

std::byte* Runner::At(Address address) const {
  return reinterpret_cast<std::byte*>(run_.bases[address.buffer] + address.offset);
}

template <typename T>
T Runner::Read(Address address) const {
  T value = 0;
  run_.driver.Download(reinterpret_cast<std::byte*>(&value), At(address), sizeof(T));
  return value;
}

void Runner::Run(const Steps& steps) {
  // For the loops in batches. Later, an argument may have been written.
  run_.cancellation.ThrowIfStopped();
  try {
    Queue(steps);
  } catch (const SomeCheckFailed&) {
    stops_at_checks_ = true;
    has_unread_checks_ = false;
    run_.listener = nullptr;
    run_.recordings = nullptr;
    Queue(steps);
    Invariant(false, "a check that has failed fails again");
  }
}

void Runner::Queue(const Steps& steps) {
  for (const Step& step : steps) {
    const CallInfo& info = step.info;
    const bool is_timed = run_.listener != nullptr && info.origins != nullptr;
    if (is_timed) run_.driver.Synchronize();
    const auto start = is_timed ? ir::KernelCall::Clock::now() : ir::KernelCall::Clock::time_point();
    std::visit([&](const auto& action) { Do(action); }, step.action);
    if (!is_timed) continue;
    run_.driver.Synchronize();
    run_.listener->OnCall(
        {&info, info.kind, *info.origins, info.flops, info.bytes, start, ir::KernelCall::Clock::now()});
  }
}

void Runner::Do(const LaunchKernel& launch) {
  arguments_.clear();
  for (const Address argument : launch.arguments)
    arguments_.push_back(reinterpret_cast<uint64_t>(At(argument)));
  run_.driver.Enqueue(
      {run_.library, launch.kernel, launch.blocks, launch.threads, arguments_, launch.address_count});
  if (launch.failures.empty()) return;
  if (stops_at_checks_) return ThrowIfFailed(launch);
  has_unread_checks_ = true;
}

void Runner::ThrowIfFailed(const LaunchKernel& launch) const {
  const auto status = Read<uint64_t>(run_.status);
  if (status == kAllHold) return;
  const Failure& failure = *launch.failures.at(status >> kPositionBits);
  std::vector<Tensor> details;
  for (const auto& detail : failure.details) {
    const View* view = std::get_if<View>(&detail);
    details.push_back(view != nullptr ? Tensor(view->dtype, view->dims()) : std::get<Tensor>(detail));
    if (view != nullptr) run_.driver.Download(details.back().bytes(), At(view->base), view->byte_size());
  }
  throw ir::CheckFailure(failure.check, static_cast<int64_t>(status % (uint64_t{1} << kPositionBits)),
                         details);
}

void Runner::Do(const CopyBytes& copy) {
  if (At(copy.to) != At(copy.from)) run_.driver.Copy(At(copy.to), At(copy.from), copy.bytes);
}

void Runner::Do(const CallVendor& vendor) {
  vendor.call->Enqueue(At(vendor.left), At(vendor.right), At(vendor.result), At(vendor.workspace));
}

void Runner::Do(Verify /*verify*/) {
  if (std::exchange(has_unread_checks_, false) && Read<uint64_t>(run_.status) != kAllHold)
    throw SomeCheckFailed();
}

void Runner::Do(const CountedLoop& loop) {
  for (int64_t trip = 0; trip < loop.trips; ++trip) {
    if (!is_in_batch_) {
      if ((trip + 1) % kTripsBetweenWaits == 0) {
        run_.driver.Synchronize();
        Do(Verify());
      }
      run_.cancellation.ThrowIfStopped();
    }
    for (const CountedLoop::Counter& counter : loop.counters) {
      run_.bases[counter.base] = counter.start + counter.step * trip;
    }
    Queue(loop.body);
  }
}

void Runner::Do(const WhileLoop& loop) {
  while (true) {
    Queue(loop.condition);
    Do(Verify());
    if (Read<uint8_t>(loop.verdict) == 0) return;
    Queue(loop.body);
    run_.cancellation.ThrowIfStopped();
  }
}

void Runner::Do(const Branch& branch) {
  Queue(branch.branches[std::min<size_t>(Read<uint32_t>(branch.index), branch.branches.size() - 1)]);
}

void Runner::Do(const Batch& batch) {
  const auto queue = [&] {
    is_in_batch_ = true;
    Queue(batch.steps);
    is_in_batch_ = false;
  };
  if (run_.recordings == nullptr) return queue();
  auto known = run_.recordings->find(&batch);
  if (known == run_.recordings->end())
    known = run_.recordings->emplace(&batch, run_.driver.Record(queue)).first;
  if (known->second == nullptr) return queue();
  known->second->Replay();
  has_unread_checks_ |= batch.has_checks;
}

}  // namespace millrace::gpu

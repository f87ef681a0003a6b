#include "gpu/plan/plan.h"

#include <algorithm>

namespace millrace::gpu {
namespace {

// The pool gives a steady caller the same few blocks in turn, and each thread its own.
constexpr size_t kMostReplays = 16;

}  // namespace

// No tensor if the argument will do as it is.
Tensor Plan::Usable(const Tensor& argument) const {
  if (argument.memory() != &target_.memory) return argument.In(&target_.memory);
  if (reinterpret_cast<uintptr_t>(argument.bytes()) % kVectorBytes == 0) return {};
  Tensor aligned = Tensor::AllocateIn(target_.memory, argument.dtype(), argument.dims());
  target_.driver.Copy(aligned.bytes(), argument.bytes(), argument.byte_size());
  return aligned;
}

Tensor Plan::Prepare(const Result& result, const Tensor* argument) const {
  const ir::Type& type = result.type;
  if (!result.buffer)
    return (argument != nullptr ? *argument : result.constant).Bitcast(type.dtype, type.dims);
  if (argument != nullptr && argument->is_unique()) return *argument;
  return Tensor::AllocateIn(target_.memory, type.dtype, type.dims);
}

// Null the first time, since only addresses that come back are worth a recording. The run owns its addresses,
// so no other has these recordings meanwhile.
std::shared_ptr<Recordings> Plan::RecordingsAt(const std::vector<intptr_t>& bases) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(replays_.begin(), replays_.end(),
                                  [&](const Replay& replay) { return replay.bases == bases; });
  if (found != replays_.end()) {
    replays_.splice(replays_.begin(), replays_, found);
    return found->recordings;
  }
  if (replays_.size() == kMostReplays) replays_.pop_back();
  replays_.push_front({bases, std::make_shared<Recordings>()});
  return nullptr;
}

void Plan::RunTimed(std::span<const Tensor* const> arguments, std::span<Tensor> results,
                    const Cancellation& cancellation, ir::CallListener* listener) const {
  std::vector<intptr_t> bases(memory_.buffer_count);
  const auto bind = [&](BufferId buffer, const std::byte* at) {
    bases[buffer] = reinterpret_cast<intptr_t>(at);
  };
  std::vector<Tensor> copies(arguments.size());
  const auto on_device = [&](size_t i) { return copies[i] ? &copies[i] : arguments[i]; };
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments_[i].is_read) continue;
    copies[i] = Usable(*arguments[i]);
    bind(arguments_[i].buffer, on_device(i)->bytes());
  }
  for (size_t i = 0; i < results_.size(); ++i) {
    const Result& result = results_[i];
    results[i] = Prepare(result, result.argument >= 0 ? on_device(result.argument) : nullptr);
    if (result.buffer) bind(*result.buffer, results[i].bytes());
  }
  const Buffer arena =
      memory_.arena_bytes > 0 ? Buffer::AllocateIn(target_.memory, memory_.arena_bytes) : Buffer();
  bind(cpu::kArena, arena.data());
  for (const auto& [buffer, at] : memory_.placements) bases[buffer] = bases[at.buffer] + at.offset;

  const std::shared_ptr<Recordings> recordings =
      listener == nullptr && step_count_ > 1 ? RecordingsAt(bases) : nullptr;
  Runner(
      {target_.driver, library_.get(), std::move(bases), status_, cancellation, listener, recordings.get()})
      .Run(steps_);
}

size_t Plan::footprint() const {
  // A step with its arguments, and its share of the compiled code.
  constexpr size_t kBytesPerStep = 8 << 10;
  size_t bytes = sizeof(*this) + step_count_ * kBytesPerStep;
  for (const auto& constant : constants_) bytes += constant.use_count() == 1 ? constant->byte_size() : 0;
  return bytes;
}

}  // namespace millrace::gpu

#include "eager/context.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <deque>

#include "graph/device_name.h"

namespace millrace::eager {
namespace {

uint64_t NextContextId() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

int64_t NowInMicroseconds() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
}

}  // namespace

const std::string& DeviceName(int device) {
  static auto* const names = new std::deque<std::string>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  while (std::ssize(*names) <= device) names->push_back(LocalCpuName(static_cast<int>(names->size())));
  return (*names)[device];
}

Context::Context(ContextOptions options)
    : id_(NextContextId()),
      device_count_(options.config.cpu_count()),
      allows_soft_placement_(options.config.allow_soft_placement),
      policy_(options.policy),
      ops_(state_, Workers(options.config.intra_op_threads)),
      executor_(std::make_shared<Executor>(options.is_async)) {}

// Other threads drop their choices when they end, or next choose for any context.
Context::~Context() {
  if (!has_thread_choices_) return;
  std::erase_if(ChoicesOfThisThread(),
                [&](const ThreadChoices& choices) { return choices.context_id == id_; });
}

int Context::FindDevice(std::string_view name) const {
  const DeviceSpec spec = ParseDeviceName(name);
  if (spec.IsLocalCpu() && spec.index < device_count_) return spec.index;
  if (allows_soft_placement_) return -1;
  Fail(Code::kInvalidArgument, "there is no device {}; this context has {}{}", name, DeviceName(0),
       device_count_ > 1 ? fmt::format(" to CPU:{}", device_count_ - 1) : "");
}

void Context::RemoveFunction(std::string_view name) {
  // Queued calls may not have looked up their branches and bodies yet.
  executor()->WaitQuietly();
  library().Remove(name);
  ops_.Clear(/*restart_random_streams=*/false);
}

void Context::ClearCaches() {
  executor()->WaitQuietly();
  ops_.Clear(/*restart_random_streams=*/true);
}

// An op goes where it is told to, else to its variable, else to the first device.
int Context::Place(const Operation& operation) const {
  int device = operation.device.empty() ? -1 : FindDevice(operation.device);
  if (device_count_ == 1) return 0;
  for (const Handle* input : operation.inputs()) {
    if (input->dtype() == DType::kResource && !operation.is_function()) device = input->device();
  }
  device = std::max(device, 0);
  const PlacementPolicy rule = policy();
  if (rule == PlacementPolicy::kSilent || operation.is_function()) return device;
  for (size_t i = 0; i < operation.inputs().size(); ++i) {
    const Handle& input = *operation.inputs()[i];
    if (input.device() == device ||
        (rule == PlacementPolicy::kSilentForInt32 && input.dtype() == DType::kI32))
      continue;
    const std::string conflict =
        fmt::format("input {} of {} is on {}, but the op runs on {}", i, operation.op_def().name,
                    DeviceName(input.device()), DeviceName(device));
    Require(rule == PlacementPolicy::kWarn, "{}; copy it there, or choose the silent placement policy",
            conflict);
    std::fprintf(stderr, "Millrace: %s\n", conflict.c_str());
  }
  return device;
}

int Context::Execute(const Operation& operation, std::span<Handle*> outputs) {
  std::shared_ptr<const PreparedOp> op = ops_.Prepare(operation);
  const int count = op->node().num_outputs();
  Require(count <= std::ssize(outputs), "{} has {} outputs, but there is room for {}",
          operation.op_def().name, count, outputs.size());
  const int device = Place(operation);
  if (logs_placement_.load(std::memory_order_relaxed)) {
    std::fprintf(stderr, "Millrace: %s runs on %s\n", operation.op_def().name.c_str(),
                 DeviceName(device).c_str());
  }
  if (collects_metadata_.load(std::memory_order_relaxed)) {
    ExecuteTimed(std::move(op), operation, device, outputs.first(count));
  } else {
    executor()->Execute(std::move(op), operation.inputs(), device, outputs.first(count));
  }
  return count;
}

void Context::ExecuteTimed(std::shared_ptr<const PreparedOp> op, const Operation& operation, int device,
                           std::span<Handle*> outputs) {
  executor()->WaitQuietly();
  const int64_t start = NowInMicroseconds();
  executor()->Execute(std::move(op), operation.inputs(), device, outputs);
  executor()->WaitQuietly();
  const std::lock_guard lock(metadata_mutex_);
  metadata_.steps[DeviceName(device)].push_back(
      {operation.op_def().name, start, NowInMicroseconds() - start});
}

// The CPU devices share memory, so a copy is the same tensor under another name.
Handle* Context::CopyToDevice(Handle* handle, std::string_view device) {
  const int target = std::max(FindDevice(device), 0);
  Operation identity(library(), "Identity");
  identity.AddInput(handle);
  Handle* copy = nullptr;
  executor()->Execute(ops_.Prepare(identity), identity.inputs(), target, {&copy, 1});
  return copy;
}

std::vector<Context::ThreadChoices>& Context::ChoicesOfThisThread() {
  thread_local std::vector<ThreadChoices> choices;
  return choices;
}

Context::ThreadChoices* Context::FindChoices() const {
  if (!has_thread_choices_.load(std::memory_order_relaxed)) return nullptr;
  for (ThreadChoices& choices : ChoicesOfThisThread()) {
    if (choices.context_id == id_) return &choices;
  }
  return nullptr;
}

Context::ThreadChoices& Context::MakeChoices() {
  if (ThreadChoices* found = FindChoices()) return *found;
  has_thread_choices_ = true;
  std::vector<ThreadChoices>& all = ChoicesOfThisThread();
  std::erase_if(all, [](const ThreadChoices& choices) { return choices.context_lifetime.expired(); });
  return all.emplace_back(ThreadChoices{lifetime_, id_});
}

const std::shared_ptr<Executor>& Context::executor() const {
  const ThreadChoices* choices = FindChoices();
  return choices != nullptr && choices->executor ? choices->executor : executor_;
}

void Context::SetExecutor(std::shared_ptr<Executor> executor) {
  MakeChoices().executor = std::move(executor);
}

void Context::SetAsync(bool is_async) {
  if (is_async == executor()->is_async()) return;
  executor()->Wait();
  SetExecutor(std::make_shared<Executor>(is_async));
}

PlacementPolicy Context::policy() const {
  const ThreadChoices* choices = FindChoices();
  return choices != nullptr ? choices->policy.value_or(policy_) : policy_;
}

void Context::SetPolicy(PlacementPolicy policy) { MakeChoices().policy = policy; }

void Context::CollectMetadata(bool enable) {
  collects_metadata_ = enable;
  if (!enable) TakeMetadata();
}

RunMetadata Context::TakeMetadata() {
  const std::lock_guard lock(metadata_mutex_);
  return std::exchange(metadata_, {});
}

}  // namespace millrace::eager

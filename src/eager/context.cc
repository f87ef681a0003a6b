#include "eager/context.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "devices/discovery.h"

namespace millrace::eager {
namespace {

uint64_t NextContextId() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

int64_t NowInMicroseconds() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
}

// In a cluster a device of this process has two names.
bool IsSame(const NamedDevice& a, const NamedDevice& b) {
  return a.device == b.device && a.spec.index == b.spec.index;
}

}  // namespace

Context::Context(ContextOptions options)
    : id_(NextContextId()),
      policy_(options.policy),
      state_(std::make_shared<ContextState>(options.config)),
      ops_(state_, Workers(options.config.intra_op_threads)),
      executor_(std::make_shared<Executor>(options.is_async)) {}

Context::~Context() {
  if (cluster() != nullptr) executor()->WaitQuietly();
  delete cluster();
  // Other threads drop their choices when they end, or next choose for any context.
  if (ChoicesOfThisThread() == nullptr) return;
  std::erase_if(*ChoicesOfThisThread(),
                [&](const ThreadChoices& choices) { return choices.context_id == id_; });
}

void Context::JoinCluster(const ServerDef& def, const JoinOptions& options) {
  executor()->WaitQuietly();
  const std::lock_guard lock(join_mutex_);
  if (cluster() != nullptr) return cluster()->Join(def, options);
  Require(!options.is_update, "the context is in no cluster to update; set its ServerDef first");
  std::unique_ptr<Cluster> joined = TheRemoteModule().new_cluster(*this);
  joined->Join(def, options);
  cluster_ = joined.release();
}

const NamedDevice* Context::FindDevice(std::string_view name) const {
  const DeviceSpec spec = ParseDeviceName(name);
  if (spec.IsLocal() && spec.type.empty()) return nullptr;
  const NamedDevice* found = spec.IsLocal() ? devices().Find(spec) : nullptr;
  if (found != nullptr || devices().allows_soft_placement()) return found;
  Require(spec.IsLocal(), "there is no device {}: this context is in no cluster", name);
  throw devices().Absent(name);
}

void Context::RemoveFunction(std::string_view name) {
  // Queued calls may not have looked up their branches and bodies yet.
  WaitQuietly();
  library().Remove(name);
  ops_.Clear(/*restart_random_streams=*/false);
  if (cluster() != nullptr) cluster()->ForgetFunction(name);
}

void Context::ClearCaches() {
  executor()->WaitQuietly();
  ops_.Clear(/*restart_random_streams=*/true);
}

// An op goes to its variable, else where it is told to. Null if neither decides.
const NamedDevice* Context::Wanted(const Operation& operation) const {
  const NamedDevice* device = operation.device.empty() ? nullptr : FindDevice(operation.device);
  for (const Handle* input : operation.inputs()) {
    if (input->dtype() == DType::kResource && !operation.is_function()) device = &input->device();
  }
  Require(device == nullptr || device->device != nullptr,
          "a resource on another task needs a context in that task's cluster");
  return device;
}

void Context::CheckInputs(const Operation& operation, const PreparedOp& op, const NamedDevice& device) const {
  if (operation.is_function()) return;
  const PlacementPolicy rule = policy();
  for (int i = 0; i < std::ssize(operation.inputs()); ++i) {
    const Handle& input = *operation.inputs()[i];
    if (IsSame(input.device(), device)) continue;
    if (rule == PlacementPolicy::kSilentForInt32 && input.dtype() == DType::kI32) continue;
    const NamedDevice& expected =
        device.device != &TheCpu() && op.TakesOnHost(i) ? runtime::NamedCpu() : device;
    if (IsSame(input.backing_device(), expected)) continue;
    const std::string conflict = fmt::format("input {} of {} is on {}, but the op takes it on {}", i,
                                             operation.op_def().name, input.device().name, expected.name);
    Require(rule == PlacementPolicy::kWarn, "{}; copy it there, or choose the silent placement policy",
            conflict);
    std::fprintf(stderr, "Millrace: %s\n", conflict.c_str());
  }
}

int Context::Execute(const Operation& operation, std::span<Handle*> outputs) {
  if (cluster() != nullptr) return cluster()->Execute(operation, outputs);
  const NamedDevice* wanted = Wanted(operation);
  const NamedDevice& first_choice = wanted != nullptr ? *wanted : devices().preferred();
  std::shared_ptr<const PreparedOp> op = Prepare(operation, first_choice);
  const int count = op->node().num_outputs();
  RequireRoom(operation, count, outputs.size());
  Run(std::move(op), operation, first_choice, runtime::NamedCpu(), outputs.first(count));
  return count;
}

void Context::LogPlacement(const Operation& operation, const NamedDevice& device) const {
  if (logs_placement_.load(std::memory_order_relaxed))
    std::fprintf(stderr, "Millrace: %s runs on %s\n", operation.op_def().name.c_str(), device.name.c_str());
}

void Context::Run(std::shared_ptr<const PreparedOp>&& op, const Operation& operation,
                  const NamedDevice& first_choice, const NamedDevice& cpu, std::span<Handle*> outputs) {
  const NamedDevice& device = op->falls_back_to_cpu() ? cpu : first_choice;
  if (policy() != PlacementPolicy::kSilent) CheckInputs(operation, *op, first_choice);
  LogPlacement(operation, device);
  if (collects_metadata_.load(std::memory_order_relaxed)) {
    ExecuteTimed(std::move(op), operation, device, outputs);
  } else {
    executor()->Execute(std::move(op), operation.inputs(), device, outputs);
  }
}

void Context::ExecuteTimed(std::shared_ptr<const PreparedOp> op, const Operation& operation,
                           const NamedDevice& device, std::span<Handle*> outputs) {
  executor()->WaitQuietly();
  const int64_t start = NowInMicroseconds();
  executor()->Execute(std::move(op), operation.inputs(), device, outputs);
  executor()->WaitQuietly();
  device.device->Synchronize();
  const std::lock_guard lock(metadata_mutex_);
  metadata_.steps[device.name].push_back({operation.op_def().name, start, NowInMicroseconds() - start});
}

Handle* Context::CopyToDevice(Handle* handle, std::string_view device) {
  if (cluster() != nullptr) return cluster()->CopyToDevice(handle, device);
  const NamedDevice* found = FindDevice(device);
  return CopyHere(handle, found != nullptr ? *found : runtime::NamedCpu());
}

// The CPU devices share memory, so between them a copy is the same tensor under another name.
Handle* Context::CopyHere(Handle* handle, const NamedDevice& target) {
  Operation identity(library(), "Identity");
  identity.AddInput(handle);
  Handle* copy = nullptr;
  executor()->Execute(Prepare(identity, target), identity.inputs(), target, {&copy, 1});
  return copy;
}

// A plain pointer stays readable to the end: the main thread's own objects are destroyed before a static
// object deletes its context.
std::vector<Context::ThreadChoices>*& Context::ChoicesOfThisThread() {
  thread_local std::vector<ThreadChoices>* choices = nullptr;
  return choices;
}

Context::ThreadChoices* Context::FindChoices() const {
  if (!has_thread_choices_.load(std::memory_order_relaxed) || ChoicesOfThisThread() == nullptr)
    return nullptr;
  for (ThreadChoices& choices : *ChoicesOfThisThread()) {
    if (choices.context_id == id_) return &choices;
  }
  return nullptr;
}

Context::ThreadChoices& Context::MakeChoices() {
  if (ThreadChoices* found = FindChoices()) return *found;
  has_thread_choices_ = true;
  struct Owner {
    ~Owner() { delete std::exchange(ChoicesOfThisThread(), nullptr); }
  };
  thread_local const Owner owner;
  if (ChoicesOfThisThread() == nullptr) ChoicesOfThisThread() = new std::vector<ThreadChoices>;
  std::vector<ThreadChoices>& all = *ChoicesOfThisThread();
  std::erase_if(all, [](const ThreadChoices& choices) { return choices.context_lifetime.expired(); });
  return all.emplace_back(ThreadChoices{lifetime_, id_});
}

const std::shared_ptr<Executor>& Context::executor() const {
  const ThreadChoices* choices = FindChoices();
  return choices != nullptr && choices->executor ? choices->executor : executor_;
}

void Context::SetExecutor(std::shared_ptr<Executor> executor) {
  if (executor->is_async()) {
    const std::lock_guard lock(given_mutex_);
    std::erase_if(given_executors_, [&](const std::weak_ptr<Executor>& given) {
      return given.expired() || !(given.owner_before(executor) || executor.owner_before(given));
    });
    given_executors_.push_back(executor);
  }
  MakeChoices().executor = std::move(executor);
}

void Context::WaitQuietly() {
  executor()->WaitQuietly();
  executor_->WaitQuietly();
  std::unique_lock lock(given_mutex_);
  const std::vector<std::weak_ptr<Executor>> all_given = given_executors_;
  lock.unlock();
  for (const std::weak_ptr<Executor>& given : all_given) {
    if (const std::shared_ptr<Executor> executor = given.lock()) executor->WaitQuietly();
  }
}

void Context::SetAsync(bool is_async) {
  if (is_async == executor()->is_async()) return;
  executor()->Wait();
  MakeChoices().executor = std::make_shared<Executor>(is_async);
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

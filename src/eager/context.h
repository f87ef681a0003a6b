#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "eager/cluster.h"
#include "eager/executor.h"
#include "proto/config_proto.h"
#include "proto/run_metadata.h"

namespace millrace::eager {

// What to do when an op's input is on another device. The numbers are those of the C API.
enum class PlacementPolicy { kExplicit, kWarn, kSilent, kSilentForInt32 };

struct ContextOptions {
  SessionConfig config;
  bool is_async = false;
  PlacementPolicy policy = PlacementPolicy::kSilent;
};

// Throws INVALID_ARGUMENT if the caller's array is too short for the op's outputs.
inline void RequireRoom(const Operation& operation, size_t outputs, size_t room) {
  Require(outputs <= room, "{} has {} outputs, but there is room for {}", operation.op_def().name, outputs,
          room);
}

// Devices, functions and variables for eager ops. Safe from many threads, each of which may choose its own
// executor and placement policy.
class Context {
 public:
  explicit Context(ContextOptions options);
  ~Context();

  uint64_t id() const { return id_; }
  const runtime::LocalDevices& devices() const { return state_->devices; }
  // Takes full and partial names, such as "/cpu:1". Returns null for one that names no device in particular.
  const NamedDevice* FindDevice(std::string_view name) const;

  FunctionLibrary& library() const { return state_->library; }
  ops::ResourceStore& resources() const { return state_->resources; }
  void RemoveFunction(std::string_view name);
  // Forgets plans, and restarts the streams of seeded random ops.
  void ClearCaches();

  // Writes the op's outputs at the start of `outputs`, and returns how many there are.
  int Execute(const Operation& operation, std::span<Handle*> outputs);
  Handle* CopyToDevice(Handle* handle, std::string_view device);
  // Ends the loops that are running, and all later ones.
  void Cancel() { state_->is_cancelled = true; }
  Cancellation cancellation() const { return {&state_->is_cancelled}; }

  // Null until it has joined one. The cluster then places every op.
  Cluster* cluster() const { return cluster_.load(std::memory_order_acquire); }
  void JoinCluster(const ServerDef& def, const JoinOptions& options);
  // The steps of Execute and CopyToDevice once a device of this process is chosen. `cpu` is the name under
  // which an op falls back to the CPU.
  std::shared_ptr<const PreparedOp> Prepare(const Operation& operation, const NamedDevice& device) {
    return ops_.Prepare(operation, *device.device);
  }
  void Run(std::shared_ptr<const PreparedOp>&& op, const Operation& operation,
           const NamedDevice& first_choice, const NamedDevice& cpu, std::span<Handle*> outputs);
  Handle* CopyHere(Handle* handle, const NamedDevice& target);
  void LogPlacement(const Operation& operation, const NamedDevice& device) const;

  // Waits for the calling thread's ops, and for those of the default executor and of each that SetExecutor
  // was given. The executor that SetAsync makes is its thread's alone.
  void WaitQuietly();

  // These are for the calling thread.
  const std::shared_ptr<Executor>& executor() const;
  void SetExecutor(std::shared_ptr<Executor> executor);
  // Waits for the thread's queued ops first, and throws without switching if one of them failed.
  void SetAsync(bool is_async);
  PlacementPolicy policy() const;
  void SetPolicy(PlacementPolicy policy);

  void set_logs_placement(bool enable) { logs_placement_ = enable; }
  // While this is on, each op is waited for and timed. Switching it off drops the records.
  void CollectMetadata(bool enable);
  RunMetadata TakeMetadata();

 private:
  struct ThreadChoices {
    std::weak_ptr<void> context_lifetime;
    uint64_t context_id;
    std::shared_ptr<Executor> executor;
    std::optional<PlacementPolicy> policy;
  };

  // Null before the thread's first choice, and once it has begun to end.
  static std::vector<ThreadChoices>*& ChoicesOfThisThread();
  ThreadChoices* FindChoices() const;
  ThreadChoices& MakeChoices();
  const NamedDevice* Wanted(const Operation& operation) const;
  void CheckInputs(const Operation& operation, const PreparedOp& op, const NamedDevice& device) const;
  void ExecuteTimed(std::shared_ptr<const PreparedOp> op, const Operation& operation,
                    const NamedDevice& device, std::span<Handle*> outputs);

  const uint64_t id_;
  const PlacementPolicy policy_;
  const std::shared_ptr<ContextState> state_;
  const std::shared_ptr<void> lifetime_ = std::make_shared<char>();
  OpCache ops_;
  const std::shared_ptr<Executor> executor_;
  std::atomic<bool> has_thread_choices_ = false;
  std::atomic<bool> logs_placement_ = false;
  std::atomic<bool> collects_metadata_ = false;
  std::mutex metadata_mutex_;
  RunMetadata metadata_;
  std::mutex given_mutex_;
  std::vector<std::weak_ptr<Executor>> given_executors_;
  std::mutex join_mutex_;
  std::atomic<Cluster*> cluster_ = nullptr;
};

}  // namespace millrace::eager

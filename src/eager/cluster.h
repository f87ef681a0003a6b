#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/module.h"
#include "eager/operation.h"
#include "proto/server_def.h"

// What the core knows of other tasks. The remote module implements it.
namespace millrace::eager {

class Context;

struct DeviceAttributes {
  std::string name;
  std::string type;
  int64_t memory_bytes = 0;
  // Tells a device from an earlier one of the same name.
  uint64_t incarnation = 0;
};

// This process's devices, as those of that task.
std::vector<DeviceAttributes> AttributesOf(const runtime::LocalDevices& devices,
                                           const std::string& job = "localhost", int task = 0);

// A task that runs what the clients of its cluster send. It has its port from the start.
class Server {
 public:
  virtual ~Server() = default;

  // "grpc://host:port".
  virtual const std::string& target() const = 0;
  // A stopped server cannot start again.
  virtual void Start() = 0;
  virtual void Stop() = 0;
  // Returns once it has stopped, or at once if it was never started.
  virtual void Join() = 0;
};

// Whether a task could not be reached, as opposed to having refused.
inline bool IsLossOfContact(const Error& error) {
  return error.code() == Code::kUnavailable || error.code() == Code::kDeadlineExceeded;
}

struct JoinOptions {
  // How long a worker keeps the state of a client that it no longer hears from. 0 is for ever.
  int keep_alive_seconds = 0;
  // How long to wait for workers that are not up yet, 0 for the default, and how many more times.
  std::chrono::milliseconds timeout{};
  int retries = 0;
  // Whether workers that still know this context keep its state.
  bool is_update = false;
  bool clears_other_contexts = false;
  // Whether to serve others, but use none of them.
  bool is_local_only = false;
};

// A context's membership of a cluster. Safe from many threads.
class Cluster {
 public:
  virtual ~Cluster() = default;

  // If it throws, the context still has the tasks that it had.
  virtual void Join(const ServerDef& def, const JoinOptions& options) = 0;
  virtual std::vector<DeviceAttributes> Devices() const = 0;
  // Throws the reason if the task does not answer in time, and INVALID_ARGUMENT if the cluster lacks it.
  virtual void RequireAlive(std::string_view task, std::chrono::milliseconds timeout) = 0;

  // These are Context's, for the devices of every task.
  virtual int Execute(const Operation& operation, std::span<Handle*> outputs) = 0;
  virtual Handle* CopyToDevice(Handle* handle, std::string_view device) = 0;
  virtual void ForgetFunction(std::string_view name) = 0;
};

struct RemoteModule {
  std::unique_ptr<Server> (*new_server)(const ServerDef& def);
  // Nothing but Join may be called on it first.
  std::unique_ptr<Cluster> (*new_cluster)(Context& context);
};

// Throws UNAVAILABLE where the module is missing.
const RemoteModule& TheRemoteModule();

}  // namespace millrace::eager

MILLRACE_MODULE_EXPORT const millrace::eager::RemoteModule* millrace_remote_module();

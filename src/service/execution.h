#pragma once

#include <functional>
#include <memory>
#include <mutex>

#include "service/devices.h"
#include "service/executable.h"
#include "service/internals.h"
#include "service/job.h"

namespace millrace::service {

// It holds the arguments' buffers, so that they outlive their handles.
struct Execution::State {
  // What one replica of this process needs.
  struct Part {
    int replica;
    Device* device;
    std::vector<Tensor> arguments;
    std::shared_ptr<const Executable> executable;
  };

  // `owners` has the process of each replica, or is empty if this one runs them all.
  State(hlo::FunctionPtr function, const std::vector<int>& devices, std::vector<Part> parts,
        std::vector<int> owners, std::shared_ptr<AllocationTracker> tracker);

  bool is_spread() const { return !owners.empty(); }
  void Run(Part& part);
  // The job's task, for an execution that is spread.
  void RunAcross(Job& job);
  DataHandle Wait();

  const hlo::FunctionPtr function;
  std::vector<Part> parts;
  const std::vector<int> owners;
  const std::shared_ptr<AllocationTracker> tracker;
  ReplicaGroup group;
  Allocation result;
  std::once_flag registering;
  DataHandle handle;
};

}  // namespace millrace::service

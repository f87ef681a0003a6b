#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "eager/operation.h"
#include "graph/device_name.h"

namespace millrace::remote {

// What decides where a function can run. It covers all that the function calls.
struct FunctionFacts {
  std::vector<std::shared_ptr<const FunctionDef>> definitions;
  // The devices that nodes ask for, where they name a job or a task.
  std::vector<DeviceSpec> tasks_named;
  // Whether it reads, writes or prints, so that it matters on which machine it runs.
  bool touches_host = false;
  // Whether it has nodes that only a dataflow can run.
  bool needs_dataflow = false;
};

// Safe from many threads.
class FunctionFactsCache {
 public:
  explicit FunctionFactsCache(const FunctionLibrary& library) : library_(library) {}

  // For the function that it is, or those that its attrs name. Empty for a plain op.
  std::vector<std::shared_ptr<const FunctionFacts>> Of(const eager::Operation& operation);
  void Clear();

 private:
  std::shared_ptr<const FunctionFacts> Of(const std::string& function);

  const FunctionLibrary& library_;
  std::mutex mutex_;
  StringMap<std::shared_ptr<const FunctionFacts>> known_;
};

}  // namespace millrace::remote

#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/cancellation.h"
#include "base/workers.h"
#include "ops/node_view.h"
#include "ops/state/resource.h"

namespace millrace::ops {

// The run that a host kernel is part of.
class RunScope {
 public:
  RunScope(ResourceStore& resources, ResourceStore& node_states, const Workers& workers,
           Cancellation cancellation, std::span<const Tensor* const> feeds)
      : resources(resources),
        node_states(node_states),
        workers(workers),
        cancellation(cancellation),
        feeds(feeds) {}

  // Runs a function of the graph's library. `model_folder` is that of the calling node.
  virtual std::vector<Tensor> Call(const FunctionAttr& function, std::span<const Tensor> arguments,
                                   const std::string& model_folder) = 0;

  // The tensor, for keeping past this run: a copy if it is memory that the caller fed and may write again.
  Tensor Keep(Tensor tensor) const;

  ResourceStore& resources;
  // The hidden variables of stateful nodes, such as random counters.
  ResourceStore& node_states;
  const Workers& workers;
  const Cancellation cancellation;
  // What the caller gave to this run.
  const std::span<const Tensor* const> feeds;

 protected:
  ~RunScope() = default;
};

// Something that a host kernel prepares once from its attrs, such as a compiled pattern.
struct KernelCache {
  std::mutex mutex;
  std::shared_ptr<void> contents;
};

// What a host kernel sees. The inputs have the schema's dtypes; nothing else about them has been checked.
// Several threads may run one node at once.
class HostContext : public NodeView {
 public:
  struct Argument {
    const Tensor* tensor;
    // The same tensor where this is its last use, and otherwise null.
    Tensor* expiring;
  };

  HostContext(const NodeView& node, RunScope& run, KernelCache& cache, const std::string& model_folder,
              std::span<const Argument> inputs, std::span<Tensor> outputs)
      : NodeView(node),
        run_(run),
        cache_(cache),
        model_folder_(model_folder),
        inputs_(inputs),
        outputs_(outputs) {}

  const Tensor& Input(InputName input) const { return *inputs_[InputIndex(input)].tensor; }
  // Requires that rank.
  const Tensor& Input(InputName input, int rank) const;
  std::vector<Tensor> InputList(std::string_view name) const;
  // Moves the input out if nothing else needs it, so that it may be is_unique().
  Tensor TakeInput(InputName input) const;

  void SetOutput(int index, Tensor output) const;

  RunScope& run() const { return run_; }
  // The SavedModel that this node came from, which confines its file access. Empty for the client's own
  // nodes.
  const std::string& model_folder() const { return model_folder_; }

  template <typename T, typename... Args>
  T& Cached(const Args&... arguments) const {
    const std::lock_guard lock(cache_.mutex);
    if (!cache_.contents) cache_.contents = std::make_shared<T>(arguments...);
    return *static_cast<T*>(cache_.contents.get());
  }

 private:
  RunScope& run_;
  KernelCache& cache_;
  const std::string& model_folder_;
  std::span<const Argument> inputs_;
  std::span<Tensor> outputs_;
};

}  // namespace millrace::ops

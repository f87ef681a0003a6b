#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "debug/check_numerics.h"
#include "eager/operation.h"
#include "graph/graph.h"
#include "runtime/engine.h"

namespace millrace::eager {

// The state of a context, which queued ops keep alive.
struct ContextState {
  explicit ContextState(const SessionConfig& config) : devices(config) {}

  const runtime::LocalDevices devices;
  FunctionLibrary library;
  ops::ResourceStore resources;
  std::atomic<bool> is_cancelled = false;
};

// An engine with what it borrows. A context starts a new one to forget its functions' programs.
struct Workspace {
  Workspace(std::shared_ptr<ContextState> state, std::shared_ptr<ops::ResourceStore> node_states,
            Workers workers)
      : state(std::move(state)),
        node_states(std::move(node_states)),
        engine(this->state->library, this->state->resources, *this->node_states, workers,
               this->state->devices) {
    debug::CheckNumericsIfAsked(engine);
  }

  const std::shared_ptr<ContextState> state;
  const std::shared_ptr<ops::ResourceStore> node_states;
  runtime::Engine engine;
};

// A small graph that runs on handles: one op, or several that were fused.
class EagerGraph {
 public:
  EagerGraph(std::shared_ptr<Workspace> workspace, Device& device);

  Output AddInput(DType dtype);
  Node* AddOp(const std::string& op, AttrMap attrs, std::vector<Output> inputs);
  void Prepare(std::span<const Output> outputs);

  // Waits for the inputs. `deliver` gets each output's position, its tensor, and whether that is borrowed.
  void Run(std::span<Handle* const> inputs, FunctionRef<void(size_t, Tensor&, bool)> deliver) const;

  const std::shared_ptr<Workspace>& workspace() const { return workspace_; }
  Device& device() const { return device_; }

 protected:
  const runtime::Program& program() const { return *program_; }

 private:
  std::shared_ptr<Workspace> workspace_;
  Device& device_;
  Graph graph_;
  std::vector<Output> inputs_;
  std::unique_ptr<const runtime::Program> program_;
};

// An op, checked and made ready for one set of attrs and input dtypes on one device.
class PreparedOp : public EagerGraph {
 public:
  PreparedOp(std::shared_ptr<Workspace> workspace, const Operation& operation, Device& device);

  bool Serves(const Operation& operation, const Device& device) const;

  const Node& node() const { return *node_; }
  // Never used again, unlike an address.
  uint64_t id() const { return id_; }
  // Whether small inputs mean little work.
  bool scales_with_inputs() const { return scales_with_inputs_; }
  // Whether fusing it with others of its kind changes no bit of any result.
  bool is_elementwise() const;
  bool makes_objects() const { return makes_objects_; }
  // Whether the CPU does its work, though it was prepared for another device.
  bool falls_back_to_cpu() const { return falls_back_to_cpu_; }
  // Whether the input is read in host memory, wherever the op runs.
  bool TakesOnHost(int input) const;

 private:
  AttrMap given_attrs_;
  std::vector<ArgRange> lists_;
  const Node* node_;
  const ops::Kernel* kernel_;
  uint64_t id_;
  bool scales_with_inputs_ = false;
  bool makes_objects_ = false;
  bool falls_back_to_cpu_ = false;
  mutable std::atomic<int> elementwise_ = -1;
};

// A bounded cache of prepared ops. Safe from many threads.
class OpCache {
 public:
  OpCache(std::shared_ptr<ContextState> state, Workers workers);

  std::shared_ptr<const PreparedOp> Prepare(const Operation& operation, Device& device);
  void Clear(bool restart_random_streams);

 private:
  using Table = std::unordered_multimap<uint64_t, std::shared_ptr<const PreparedOp>>;

  std::mutex mutex_;
  std::shared_ptr<Workspace> workspace_;
  // When the recent table is full it becomes the older one, so what is unused for a whole round is dropped.
  Table recent_;
  Table older_;
};

}  // namespace millrace::eager

#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/instrument.h"
#include "runtime/local_devices.h"
#include "runtime/program.h"

namespace millrace::runtime {

// What the programs of one session or eager context share. Safe from many threads.
class Engine {
 public:
  Engine(FunctionLibrary& library, ops::ResourceStore& resources, ops::ResourceStore& node_states,
         Workers workers, const LocalDevices& devices)
      : library_(library),
        resources_(resources),
        node_states_(node_states),
        workers_(workers),
        devices_(devices) {}

  ops::ResourceStore& resources() const { return resources_; }
  // The hidden variables of stateful lowerings, such as random counters.
  ops::ResourceStore& node_states() const { return node_states_; }
  const Workers& workers() const { return workers_; }
  const LocalDevices& devices() const { return devices_; }

  // Programs that were built before do not know of it. Not safe while the engine runs any.
  void Add(std::shared_ptr<Instrument> instrument) { instruments_.push_back(std::move(instrument)); }
  std::span<const std::shared_ptr<Instrument>> instruments() const { return instruments_; }
  uint64_t alarms_version() const;

  // Built once; it lives as long as the engine. `device` is as for BuildProgram.
  const Program& ProgramOf(const FunctionAttr& function, const std::string& model_folder, Device* device);
  // Checks that the callee takes the step's operands and, unless it is a condition, gives the step's outputs.
  const Program& ProgramOf(const Step& step, size_t callee);

 private:
  struct Entry {
    AttrMap attrs;
    std::string model_folder;
    Device* device;
    std::unique_ptr<const Program> program;
  };

  FunctionLibrary& library_;
  ops::ResourceStore& resources_;
  ops::ResourceStore& node_states_;
  Workers workers_;
  const LocalDevices& devices_;
  std::vector<std::shared_ptr<Instrument>> instruments_;
  std::mutex mutex_;
  StringMap<std::vector<Entry>> functions_;
};

// One call from a client, with everything that it calls in turn.
class Run final : public ops::RunScope {
 public:
  Run(Engine& engine, Cancellation cancellation, std::span<const Tensor* const> feeds)
      : RunScope(engine.resources(), engine.node_states(), engine.workers(), cancellation, feeds),
        engine(engine) {}

  std::vector<Tensor> Call(const FunctionAttr& function, std::span<const Tensor> arguments,
                           const std::string& model_folder) override;

  bool is_plain() const { return engine.instruments().empty() && listener == nullptr; }

  Engine& engine;
  // What a session was asked for; null for an eager op.
  const Request* request = nullptr;
  ir::CallListener* listener = nullptr;
  // The rest matters only where the engine has instruments.
  SmallVector<Observer*, 2> observers;
  // Whether every step runs alone, and the host drives every loop.
  bool is_stepwise = false;
  const Place* place = nullptr;
  // How many programs are executing.
  int depth = 0;
};

}  // namespace millrace::runtime

#pragma once

#include <memory>
#include <vector>

#include "devices/device.h"
#include "hlo/stages.h"
#include "service/replica_group.h"

namespace millrace::service {

// A function made ready for a back end: its plans, and the host steps between them. It keeps nothing of the
// function, and all replicas share it.
class Executable {
 public:
  // What the whole program shares while it is compiled, callees included.
  struct Target {
    millrace::Device& device;
    ir::CompileOptions options;
    int exchange_count = 0;
  };

  // Throws UNIMPLEMENTED if the device lacks a dtype.
  Executable(const hlo::Function& function, Target& target);

  // Takes and gives the leaves of tuples, each in the memory of the device or the host.
  std::vector<Tensor> Run(std::vector<Tensor> arguments, const Replica& replica) const;

 private:
  struct Exchange {
    int tag;
    int input;
    hlo::Slots outputs;
    hlo::HostStep::Exchange step;
    // By replica.
    hlo::ReplicaLists targets;

    void Send(const Tensor& tensor, const Replica& replica) const;
    Tensor Receive(int source, const Replica& replica) const;
  };
  struct Control {
    bool is_loop;
    std::vector<Executable> callees;
    hlo::Slots inputs;
    hlo::Slots outputs;

    std::vector<Tensor> Run(std::vector<Tensor> operands, const Replica& replica) const;
  };
  struct Stage {
    std::unique_ptr<ir::Executable> plan;
    hlo::Slots inputs;
    hlo::Slots outputs;
    hlo::Slots replica_ids;
    std::vector<Exchange> exchanges;
    std::vector<Control> controls;

    void Add(const hlo::Stage::Step& step, Target& target);
    void RunPlan(std::vector<Tensor>& slots, const Replica& replica) const;
    void RunExchanges(std::vector<Tensor>& slots, const Replica& replica, DeviceMemory* memory) const;
  };

  DeviceMemory* memory_;
  std::vector<Stage> stages_;
  hlo::Slots results_;
  int slot_count_;
};

}  // namespace millrace::service

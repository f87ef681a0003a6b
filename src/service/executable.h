#pragma once

#include <memory>
#include <vector>

#include "hlo/stages.h"
#include "ir/executable.h"
#include "service/replica_group.h"

namespace millrace::service {

// A function made ready for a back end: its plans, and the host steps between them. It keeps nothing of the
// function, and all replicas share it.
class Executable {
 public:
  using Compiler = FunctionRef<std::unique_ptr<ir::Executable>(const ir::ComputationPtr&)>;

  // `tags` counts the exchanges of the whole program, callees included.
  Executable(const hlo::Function& function, Compiler compile, int& tags);

  // Takes and gives the leaves of tuples.
  std::vector<Tensor> Run(std::vector<Tensor> arguments, const Replica& replica) const;

 private:
  struct Exchange {
    int tag;
    int input;
    hlo::Slots outputs;
    // By replica.
    hlo::ReplicaLists sources;
    hlo::ReplicaLists targets;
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

    void Add(const hlo::Stage::Step& step, Compiler compile, int& tags);
    void RunPlan(std::vector<Tensor>& slots, const Replica& replica) const;
    void RunExchanges(std::vector<Tensor>& slots, const Replica& replica) const;
  };

  std::vector<Stage> stages_;
  hlo::Slots results_;
  int slot_count_;
};

}  // namespace millrace::service

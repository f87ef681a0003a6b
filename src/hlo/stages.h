#pragma once

#include <vector>

#include "hlo/function.h"

namespace millrace::hlo {

// Numbers of the tensors that pass between stages. A function's arguments are the first.
using Slots = std::vector<int>;

// One plan, and then host steps that do not depend on each other.
struct Stage {
  struct Step {
    // Points into the function.
    const HostStep::Action* action;
    Slots inputs;
    Slots outputs;
  };

  // Null if there is nothing to compute.
  ir::ComputationPtr computation;
  Slots inputs;
  Slots outputs;
  std::vector<Step> steps;
};

struct Schedule {
  std::vector<Stage> stages;
  Slots results;
  int slot_count = 0;
};

// Cuts a function at its host steps, into as few stages as their dependencies allow. So the all-reduces of
// a model's gradients share one cut, and the sums fuse with the updates that follow.
Schedule CutIntoStages(const Function& function);

}  // namespace millrace::hlo

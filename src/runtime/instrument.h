#pragma once

#include <span>

#include "base/function_ref.h"
#include "runtime/program.h"

// How a debugger takes part in runs. An engine without instruments pays one test for each segment.

namespace millrace::runtime {

class Run;

// Where a run is: in a program, which another called, and so on out to the client's.
struct Place {
  const Program& program;
  const Place* outer = nullptr;
  // For a loop's condition or body: the loop, and how many iterations have finished.
  const Step* loop = nullptr;
  int64_t iteration = 0;
};

// One execution of a step or a program. The outputs have their values once it is over; a dead one never has.
struct Execution {
  const Place& place;
  std::span<const Tensor* const> inputs;
  std::span<const Tensor> outputs;
};

// Follows one run. It sees the steps that run alone: host kernels, loops and branches that the host drives,
// watched steps, and all of them while the run is_stepwise.
class Observer {
 public:
  // Calls `proceed` once. The step may take its inputs away, so what is needed of them is copied first.
  virtual void Observe(const Step& step, const Execution& execution, FunctionRef<void()> proceed) = 0;

 protected:
  ~Observer() = default;
};

// Changes how all the programs of an engine are built and run. Safe from as many threads as use the engine.
class Instrument {
 public:
  virtual ~Instrument() = default;

  // Whether the node is to run alone, even if it only passes a value on.
  virtual bool Watches(const ir::Origin& /*node*/) const { return false; }

  // Sees each segment before the passes, and may add checks to it. When a segment that got such alarms fails,
  // it has had no effect, and its steps are run again one at a time.
  virtual ir::ComputationPtr AddAlarms(ir::ComputationPtr segment) { return segment; }
  // Grows whenever AddAlarms would do otherwise. An older segment is traced again when it next fails.
  virtual uint64_t alarms_version() const { return 0; }

  // Wraps a client's call. It may add observers to the run, and then calls `proceed` once.
  virtual void Supervise(Run& /*run*/, const Execution& /*execution*/, FunctionRef<void()> proceed) {
    proceed();
  }
};

}  // namespace millrace::runtime

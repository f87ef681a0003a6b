#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/executable.h"
#include "ops/host_context.h"
#include "ops/state/variable.h"
#include "runtime/frame.h"

namespace millrace::runtime {

// Something that a segment took for granted about a slot while it was traced.
struct Guard {
  // Up to kValue, each takes in those before it.
  enum class Kind : uint8_t {
    // Only whether it is dead.
    kLiveness,
    kType,
    // The type and the last element, which is what tells the number of segments from their sorted ids.
    kLastElement,
    kValue,
    // The very same elements in memory.
    kWeight,
    // The very same resource.
    kObject,
  };

  static Guard Of(Kind kind, int slot, const Tensor& tensor);
  bool Holds(const Tensor& tensor) const;
  // Equal for any two frames in which the same guard of this kind and slot would hold.
  uint64_t Hash(const Frame& frame) const;

  Kind kind;
  int slot;
  ir::Type type;
  Tensor value;
  // Weak, so that a cache keeps no variable alive; it still keeps the address from being reused.
  std::weak_ptr<Object> object;
  const Object* address = nullptr;
};

// A run of steps, compiled for the frames in which its guards hold.
struct Segment {
  // The variables are kept alive by the slots and constants that the guards and the program pin down.
  struct Capture {
    const ops::Variable* variable;
    uint64_t version;
  };
  struct VariableUse {
    ops::Variable* variable;
    // Where the plan takes its old value, and gives its new one; or -1.
    int parameter = -1;
    int result = -1;
    ir::Type type;
  };
  struct Argument {
    int slot;
    int parameter;
  };
  // How a slot that later steps need gets its value.
  struct Export {
    enum class From : uint8_t { kResult, kSlot, kConstant, kDenseList };

    From from;
    int slot;
    // The plan's result, or the slot that is passed on.
    int source = -1;
    // The constant, or the list without its items.
    Tensor constant;
  };

  bool Matches(const Frame& frame) const;
  // Whether a variable has changed so that, with the guards holding, the segment should be traced again.
  bool IsStale() const;
  // Returns false, having done nothing, if a variable changed its shape since Matches.
  bool Run(Frame& frame, const ops::RunScope& run, ir::CallListener* listener) const;

  // For a segment that is_whole_program, which needs no frame.
  bool Matches(std::span<const Tensor* const> program_arguments) const;
  void Run(std::span<const Tensor* const> program_arguments, std::span<Tensor> program_results,
           const Cancellation& cancellation) const;

  // Whether the plan can take the tensor where it lies.
  bool CanRead(const Tensor& tensor) const { return tensor.is_on_host() || tensor.memory() == memory; }

  // Whether its plan alone takes the program's arguments to the program's results.
  bool is_whole_program = false;
  // Whether it holds a loop that updates variables and can fail. It then leaves them alone until it has
  // succeeded, and otherwise its steps are run again from the host, so that the earlier updates stand.
  bool replays_on_failure = false;
  // If an instrument added alarms: the engine's alarms_version() then.
  std::optional<uint64_t> alarms_version;
  // The first step after it. A segment of no steps says that this one runs on the host.
  int end = 0;
  std::vector<Guard> guards;
  // Variables whose values were taken as constants.
  std::vector<Capture> captures;
  // The other variables, in order of their addresses.
  std::vector<VariableUse> variables;
  bool writes_variables = false;
  // Variables that it only reads, but that had been written too lately to be captured.
  std::vector<const ops::Variable*> unsettled;

  // Where the plan's results lie; null for the host.
  DeviceMemory* memory = nullptr;
  // Null if there is nothing to compute.
  std::unique_ptr<ir::Executable> plan;
  std::vector<Argument> arguments;
  int num_parameters = 0;
  int num_results = 0;
  std::vector<Export> exports;
  Operands releases;
};

}  // namespace millrace::runtime

#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "ops/host_context.h"
#include "runtime/flat_graph.h"
#include "runtime/frame.h"
#include "runtime/segment_cache.h"

namespace millrace::runtime {

class Engine;
struct Program;

// A branch, condition or body. One that is a function is prepared when a run first reaches it.
struct Callee {
  const FunctionAttr* function = nullptr;
  std::unique_ptr<const Program> region;
  mutable std::atomic<const Program*> program = nullptr;
};

struct Step {
  // kCompute, kForward, kSwitch, kMerge, kIf, kCase or kWhile.
  ops::Role role = ops::Role::kForward;
  // A kCompute step with no kernel reads a ref variable.
  const ops::Kernel* kernel = nullptr;
  const Node* node = nullptr;
  ir::OriginPtr origin;
  const std::string* model_folder = nullptr;
  // Null for a step that only passes tensors on, and so can be part of any segment.
  Device* device = nullptr;
  // Whether nobody asked for that device, so that the CPU may take the step where that is quicker.
  bool is_device_optional = false;

  Operands inputs;
  // If any of these is dead, so are all the outputs.
  Operands conditions;
  // The outputs are consecutive slots.
  int first_output = 0;
  int num_outputs = 0;
  // As in FlatNode.
  int output_offset = 0;
  // A slot that says only whether the step ran, for control edges inside a branch; or -1.
  int token = -1;
  // The slots that no later step needs.
  Operands releases;

  // It waits, however indirectly, for an update of a variable, which must stand even if this step fails.
  bool follows_update = false;

  std::vector<Callee> callees;
  mutable ops::KernelCache kernel_cache;
  // An instrument wants to see it, so it is part of no longer segment.
  bool is_watched = false;
  // The segments of just this step, which give all its outputs and release nothing.
  mutable LazySegmentCache alone;

  bool is_host_only() const {
    return kernel != nullptr && role == ops::Role::kCompute && !kernel->has_lowering();
  }
  bool ends_segments() const { return is_watched || is_host_only(); }
  ops::NodeView view() const {
    return {node->op_def(), node->attrs(), origin->node, static_cast<int>(inputs.size()), num_outputs};
  }
};

// A graph made ready for one request, whatever the shapes: a list of steps over numbered slots. Host kernels
// are gathered together, so that the runs of steps between them, which are compiled as segments, are few and
// long.
struct Program {
  explicit Program(size_t step_count) : steps(step_count), segments(step_count) {}

  const Tensor& Get(const Frame& frame, int operand) const {
    return IsSlot(operand) ? frame.tensors[operand] : constants[~operand];
  }

  // The arguments are the first slots.
  int num_arguments = 0;
  std::vector<Step> steps;
  Operands results;
  std::vector<Tensor> constants;
  // By constant, for a debugger.
  std::vector<ir::OriginPtr> constant_origins;
  // By slot: the last step that needs it; steps.size() for a result, and -1 for an unused argument.
  std::vector<int> last_use;
  // Whether no step ends_segments().
  bool can_be_inlined = true;

  // By the step that they start at.
  mutable std::vector<LazySegmentCache> segments;
  mutable FramePool frames;
  std::shared_ptr<const FlatGraph::Owned> owned;
};

// Throws INVALID_ARGUMENT, naming them all, if the graph needs ops that have no kernel.
// Nodes that are not placed go to `device`, or else to the engine's preferred one.
std::unique_ptr<Program> BuildProgram(FlatGraph graph, Engine& engine, Device* device = nullptr);

// The functions that an If, Case or While node runs, in the order of its callees.
std::vector<const FunctionAttr*> FunctionsOf(const FlatNode& node);

}  // namespace millrace::runtime

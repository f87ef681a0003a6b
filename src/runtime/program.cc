#include "runtime/program.h"

#include <algorithm>
#include <functional>
#include <map>
#include <unordered_map>

#include "devices/discovery.h"
#include "runtime/engine.h"
#include "runtime/executor.h"
#include "runtime/place_nodes.h"
#include "runtime/twins.h"

namespace millrace::runtime {
namespace {

using ops::Role;

// The token of a node that always runs.
constexpr int kAlwaysRuns = INT32_MIN;

bool IsFixed(const FlatNode& node) {
  return node.kernel != nullptr && node.kernel->is_fixed != nullptr &&
         node.kernel->is_fixed(node.node->attrs());
}

// Such an op takes a variable, and gives either nothing or the same ref.
bool IsUpdate(const FlatNode& flat) {
  if (flat.role != Role::kCompute || flat.node == nullptr || flat.inputs.empty()) return false;
  const ArgType first = flat.node->input_types()[0];
  return first.is_ref || (first.dtype == DType::kResource && flat.num_outputs == 0);
}

// What building learns of each node of the region.
struct Placement {
  // Host kernels take the even stages, with whatever an accelerator leaves to the CPU, and the rest the odd
  // ones.
  enum class Side { kHost, kTraced, kEither };

  Side side = Side::kEither;
  int stage = 0;
  int latest_stage = INT32_MAX;
  bool may_be_skipped = false;
  bool is_step = false;
  bool is_update = false;
  bool follows_update = false;
  bool is_watched = false;
  // An earlier node that gives the same outputs, so that this one need not run.
  std::optional<int> twin;
  Operands outputs;
  int token = kAlwaysRuns;
};

class ProgramBuilder {
 public:
  ProgramBuilder(const FlatGraph& graph, const Region& region, Engine& engine, Device& device)
      : graph_(graph),
        region_(region),
        engine_(engine),
        device_(device),
        order_(PostOrder(graph, region)),
        twins_(graph) {}

  std::unique_ptr<Program> Build() {
    size_t step_count = 0;
    for (const int id : order_) step_count += Classify(id) ? 1 : 0;
    Schedule();

    program_ = std::make_unique<Program>(step_count);
    program_->owned = graph_.owned;
    program_->num_arguments = static_cast<int>(region_.arguments.size());
    for (const int id : region_.arguments) placements_[id].outputs = {NewSlot()};
    for (const int id : order_) Emit(graph_.nodes[id], placements_[id]);
    for (const Port result : region_.results) program_->results.push_back(OperandOf(result));
    PlanReleases();
    return std::move(program_);
  }

 private:
  using Side = Placement::Side;

  template <typename Visitor>
  void ForEachSource(int id, const Visitor& visit) {
    const FlatNode& node = graph_.nodes[id];
    if (const std::optional<int> twin = placements_[id].twin) visit(placements_[*twin]);
    for (const int control : node.controls) visit(placements_[control]);
    for (const Port input : node.inputs) visit(placements_[input.node]);
  }

  bool MayBeDead(Port port) {
    return graph_.nodes[port.node].role == Role::kSwitch || placements_[port.node].may_be_skipped;
  }

  bool IsWatched(const FlatNode& node) const {
    const auto watches = [&](const auto& instrument) { return instrument->Watches(*node.origin); };
    return node.node != nullptr && node.num_outputs > 0 &&
           std::ranges::any_of(engine_.instruments(), watches);
  }

  // Returns whether the node needs a step. One that only passes values on needs none, unless it is in a
  // branch.
  bool Classify(int id) {
    const FlatNode& node = graph_.nodes[id];
    Require(node.role != Role::kEnter, "the loop input '{}' is neither constant nor merged",
            node.origin ? node.origin->node.c_str() : "");
    const auto dead_inputs =
        std::count_if(node.inputs.begin(), node.inputs.end(), [&](Port p) { return MayBeDead(p); });
    const bool ignores_controls = node.role == Role::kMerge || node.ignores_dead_controls;
    const bool dead_controls =
        !ignores_controls && std::any_of(node.controls.begin(), node.controls.end(),
                                         [&](int c) { return placements_[c].may_be_skipped; });
    Placement& own = placements_[id];
    own.may_be_skipped = dead_controls || dead_inputs > 0;
    own.is_watched = IsWatched(node);
    own.is_update = IsUpdate(node);
    ForEachSource(id, [&](const Placement& source) {
      own.follows_update |= source.is_update || source.follows_update;
    });
    own.twin = twins_.Find(id, !own.may_be_skipped && !own.is_watched);
    if (own.twin) return false;
    if (node.role == Role::kForward || IsFixed(node)) {
      own.is_step = own.is_watched || dead_controls || (dead_inputs > 0 && node.inputs.size() > 1);
      own.side = own.is_step ? Side::kTraced : Side::kEither;
    } else {
      const bool is_left_to_cpu = node.device != &device_ && node.device == &TheCpu();
      const bool on_host = node.role == Role::kCompute &&
                           (is_left_to_cpu || (!node.reads_ref && !node.kernel->has_lowering()));
      own.is_step = true;
      own.side = on_host ? Side::kHost : Side::kTraced;
    }
    return own.is_step;
  }

  // Host kernels run as early as they can, and the rest as late, which leaves the longest segments.
  void Schedule() {
    const auto is_off_side = [](const Placement& p) {
      return p.side != Side::kEither && (p.stage % 2 == 0) != (p.side == Side::kHost);
    };
    int last_stage = 0;
    for (const int id : order_) {
      Placement& own = placements_[id];
      ForEachSource(id, [&](const Placement& source) { own.stage = std::max(own.stage, source.stage); });
      own.stage += is_off_side(own) ? 1 : 0;
      last_stage = std::max(last_stage, own.stage);
    }
    for (auto id = order_.rbegin(); id != order_.rend(); ++id) {
      Placement& own = placements_[*id];
      if (own.side != Side::kHost) own.stage = std::min(own.latest_stage, last_stage);
      own.stage -= is_off_side(own) ? 1 : 0;
      ForEachSource(
          *id, [&](Placement& source) { source.latest_stage = std::min(source.latest_stage, own.stage); });
    }
    std::stable_sort(order_.begin(), order_.end(),
                     [&](int a, int b) { return placements_[a].stage < placements_[b].stage; });
  }

  int NewSlot() {
    program_->last_use.push_back(-1);
    return static_cast<int>(program_->last_use.size()) - 1;
  }

  int OperandOf(Port port) {
    const Operands& outputs = placements_[port.node].outputs;
    if (static_cast<size_t>(port.index) >= outputs.size()) {
      Fail(Code::kUnimplemented, "the value_index of a loop's Merge is not supported");
    }
    return outputs[port.index];
  }

  static void Describe(const FlatNode& node, Step& step) {
    step.role = node.role;
    step.kernel = node.kernel;
    step.node = node.node;
    step.origin = node.origin;
    step.model_folder = node.model_folder;
    step.num_outputs = node.num_outputs;
    step.output_offset = node.output_offset;
  }

  Operands RunFixed(const FlatNode& node) {
    Step step;
    Describe(node, step);
    std::vector<Tensor> outputs(node.num_outputs);
    Run run(engine_, {}, {});
    CallHostKernel(step, run, {}, outputs);
    Operands operands;
    for (Tensor& output : outputs) {
      operands.push_back(~static_cast<int>(program_->constants.size()));
      program_->constants.push_back(std::move(output));
      program_->constant_origins.push_back(node.origin);
    }
    return operands;
  }

  void Emit(const FlatNode& node, Placement& own) {
    if (own.twin) {
      own.outputs = placements_[*own.twin].outputs;
      return;
    }
    const bool is_fixed = IsFixed(node);
    Operands inputs = is_fixed ? RunFixed(node) : Operands();
    for (const Port input : node.inputs) inputs.push_back(OperandOf(input));
    if (!own.is_step) {
      if (own.may_be_skipped) own.token = inputs[0];
      if (!inputs.empty()) own.outputs = std::move(inputs);
      return;
    }

    Step& step = program_->steps[next_step_++];
    Describe(node, step);
    if (is_fixed) step.role = Role::kForward;
    if (step.role != Role::kForward && step.role != Role::kSwitch && step.role != Role::kMerge)
      step.device = node.device != nullptr ? node.device : &device_;
    step.is_device_optional = node.is_device_optional;
    step.inputs = std::move(inputs);
    if (node.role != Role::kMerge) AddConditions(node, step);
    step.first_output = static_cast<int>(program_->last_use.size());
    for (int i = 0; i < node.num_outputs; ++i) own.outputs.push_back(NewSlot());
    if (own.may_be_skipped) own.token = step.token = NewSlot();
    AddCallees(node, step);
    step.is_watched = own.is_watched;
    step.follows_update = own.follows_update;
    if (step.ends_segments()) program_->can_be_inlined = false;
  }

  void AddConditions(const FlatNode& node, Step& step) {
    for (const Port input : node.inputs) {
      if (MayBeDead(input)) step.conditions.push_back(OperandOf(input));
    }
    for (const int control : node.controls) {
      if (placements_[control].token != kAlwaysRuns) step.conditions.push_back(placements_[control].token);
    }
  }

  void AddCallees(const FlatNode& node, Step& step) {
    const std::vector<const FunctionAttr*> functions = FunctionsOf(node);
    step.callees = std::vector<Callee>(functions.size() + node.regions.size());
    for (size_t i = 0; i < functions.size(); ++i) step.callees[i].function = functions[i];
    for (size_t i = 0; i < node.regions.size(); ++i) {
      step.callees[i].region = ProgramBuilder(graph_, node.regions[i], engine_, *step.device).Build();
      step.callees[i].program = step.callees[i].region.get();
    }
  }

  void PlanReleases() {
    std::vector<int>& last_use = program_->last_use;
    const int end = static_cast<int>(program_->steps.size());
    const auto use = [&](const Operands& operands, int index) {
      for (const int operand : operands) {
        if (IsSlot(operand)) last_use[operand] = index;
      }
    };
    for (int index = 0; index < end; ++index) {
      const Step& step = program_->steps[index];
      std::fill_n(last_use.begin() + step.first_output, step.num_outputs + (step.token >= 0 ? 1 : 0), index);
      use(step.inputs, index);
      use(step.conditions, index);
    }
    use(program_->results, end);
    for (int slot = 0; slot < std::ssize(last_use); ++slot) {
      if (last_use[slot] >= 0 && last_use[slot] < end)
        program_->steps[last_use[slot]].releases.push_back(slot);
    }
  }

  const FlatGraph& graph_;
  const Region& region_;
  Engine& engine_;
  Device& device_;
  std::vector<int> order_;
  Twins twins_;
  std::unordered_map<int, Placement> placements_;
  std::unique_ptr<Program> program_;
  int next_step_ = 0;
};

void RequireKernels(const FlatGraph& graph) {
  if (std::none_of(graph.nodes.begin(), graph.nodes.end(), std::mem_fn(&FlatNode::lacks_kernel))) return;
  std::map<std::string, std::string> first_node_by_op;
  for (const int id : PostOrder(graph, graph.root, true)) {
    const FlatNode& node = graph.nodes[id];
    if (node.lacks_kernel()) first_node_by_op.emplace(node.origin->op, node.origin->node);
  }
  std::string list;
  for (const auto& [op, node] : first_node_by_op) {
    list += (list.empty() ? "" : ", ") + op + (node.empty() ? "" : fmt::format(" (node '{}')", node));
  }
  if (first_node_by_op.contains("XlaCallModule")) {
    Fail(Code::kUnimplemented,
         "the run needs ops that Millrace has no kernel for: {}. XlaCallModule holds a StableHLO program; "
         "export the model as TensorFlow ops (for jax2tf, with native_serialization=False)",
         list);
  }
  Require(list.empty(), "the run needs ops that Millrace has no kernel for: {}", list);
}

}  // namespace

std::unique_ptr<Program> BuildProgram(FlatGraph graph, Engine& engine, Device* device) {
  Device& usual = device != nullptr ? *device : *engine.devices().preferred().device;
  RequireKernels(graph);
  PlaceNodes(graph, engine.devices(), device);
  StructureLoops(graph);
  return ProgramBuilder(graph, graph.root, engine, usual).Build();
}

std::vector<const FunctionAttr*> FunctionsOf(const FlatNode& node) {
  if (node.node == nullptr) return {};
  const AttrMap& attrs = node.node->attrs();
  if (node.role == Role::kIf) return {&attrs.Get("then_branch").Func(), &attrs.Get("else_branch").Func()};
  if (node.role == Role::kWhile) return {&attrs.Get("cond").Func(), &attrs.Get("body").Func()};
  std::vector<const FunctionAttr*> branches;
  if (node.role == Role::kCase) {
    for (const FunctionAttr& branch : attrs.Get("branches").Funcs()) branches.push_back(&branch);
  }
  return branches;
}

}  // namespace millrace::runtime

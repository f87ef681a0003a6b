#include "eager/prepared_op.h"

#include <algorithm>
#include <bit>

#include "ops/shape_inference.h"
#include "runtime/executor.h"

namespace millrace::eager {
namespace {

constexpr size_t kMostRecentOps = 2048;

bool IsBorrowed(const Tensor& output, std::span<Handle* const> inputs) {
  if (output.buffer().is_unique()) return false;
  for (const Handle* input : inputs) {
    if (input->Wait().buffer().data() == output.buffer().data()) return input->is_borrowed();
  }
  return true;
}

bool HasObjects(const ArgTypes& types) {
  return std::any_of(types.begin(), types.end(), [](ArgType type) { return IsObject(type.dtype); });
}

uint64_t HashOf(const Operation& operation) {
  uint64_t hash = std::bit_cast<uintptr_t>(&operation.op_def());
  if (!operation.attrs().empty()) hash = HashMix(hash, operation.attrs().Hash());
  for (const Handle* input : operation.inputs()) hash = HashMix(hash, static_cast<uint64_t>(input->dtype()));
  return hash;
}

}  // namespace

EagerGraph::EagerGraph(std::shared_ptr<Workspace> workspace, Device& device)
    : workspace_(std::move(workspace)), device_(device), graph_(workspace_->state->library) {}

Output EagerGraph::AddInput(DType dtype) {
  const Node* node = graph_.AddNode(
      {.name = fmt::format("input_{}", inputs_.size()), .op = "Placeholder", .attrs = {{"dtype", dtype}}});
  return inputs_.emplace_back(node->output(0));
}

Node* EagerGraph::AddOp(const std::string& op, AttrMap attrs, std::vector<Output> inputs) {
  // A node's name cannot start with an underscore, though an op's can.
  const size_t start = op.find_first_not_of('_');
  std::string name = graph_.UniqueName(start == std::string::npos ? "op" : op.substr(start));
  return graph_.AddNode(
      {.name = std::move(name), .op = op, .inputs = std::move(inputs), .attrs = std::move(attrs)});
}

void EagerGraph::Prepare(std::span<const Output> outputs) {
  // Every op is a target, since one whose outputs nobody wants may still fail.
  const std::vector<const Node*> targets(graph_.nodes().begin(), graph_.nodes().end());
  program_ = runtime::BuildProgram(runtime::Flatten(graph_, {inputs_, outputs, targets}), workspace_->engine,
                                   &device_);
}

void EagerGraph::Run(std::span<Handle* const> inputs,
                     FunctionRef<void(size_t, Tensor&, bool)> deliver) const {
  runtime::TensorPointers arguments;
  for (const Handle* input : inputs) arguments.push_back(&input->Wait());
  runtime::TensorScratch scratch(program_->results.size());
  const std::span<Tensor> outputs = scratch.get();
  runtime::Run run(workspace_->engine, {&workspace_->state->is_cancelled}, arguments);
  runtime::Execute(*program_, run, arguments, outputs);
  for (const Tensor& output : outputs) Require(bool{output}, "an output is on a branch that was not taken");
  for (Tensor& output : outputs) {
    // An op that only passes its input on is how a tensor is copied to a device.
    const bool is_copied = program_->steps.empty() && device_.description().dtypes.Has(output.dtype());
    if (is_copied || (!output.is_on_host() && output.memory() != device_.memory()))
      output = output.In(device_.memory());
  }
  for (size_t i = 0; i < outputs.size(); ++i) deliver(i, outputs[i], IsBorrowed(outputs[i], inputs));
}

PreparedOp::PreparedOp(std::shared_ptr<Workspace> workspace, const Operation& operation, Device& device)
    : EagerGraph(std::move(workspace), device),
      given_attrs_(operation.attrs()),
      lists_(operation.lists().begin(), operation.lists().end()) {
  static std::atomic<uint64_t> last_id = 0;
  id_ = ++last_id;
  const OpDef& op = operation.op_def();
  for (const auto* arguments : {&op.inputs, &op.outputs}) {
    if (std::any_of(arguments->begin(), arguments->end(), [](const ArgDef& arg) { return arg.is_ref; })) {
      Fail(Code::kUnimplemented, "{} works on ref variables, which exist only in graphs", op.name);
    }
  }
  if (std::none_of(op.inputs.begin(), op.inputs.end(), std::mem_fn(&ArgDef::is_list))) {
    Require(op.inputs.size() == operation.inputs().size(), "{} takes {} inputs, got {}", op.name,
            op.inputs.size(), operation.inputs().size());
  }
  std::vector<Output> inputs;
  for (const Handle* input : operation.inputs()) inputs.push_back(AddInput(input->dtype()));
  node_ = AddOp(op.name, operation.AllAttrs(), std::move(inputs));
  kernel_ = ops::FindKernel(op.name, node_->attrs());
  if (kernel_ == nullptr && !operation.is_function())
    Fail(Code::kNotFound, "Millrace has no kernel for {}", op.name);
  std::vector<Output> outputs;
  for (int i = 0; i < node_->num_outputs(); ++i) outputs.push_back(node_->output(i));
  Prepare(outputs);

  makes_objects_ = HasObjects(node_->output_types());
  scales_with_inputs_ =
      program().steps.empty() || (kernel_ && kernel_->has_lowering() && kernel_->host_memory.empty());
  if (kernel_ == nullptr || kernel_->role != ops::Role::kCompute || program().steps.size() != 1) return;
  // A variable's handle carries the device on which its value is to lie.
  falls_back_to_cpu_ = program().steps[0].device != &device && op.name != "VarHandleOp";
  // Alone, an op on a variable or a list gains nothing from a plan, and would need one for each variable.
  // Only a plan, though, assigns in a device's memory.
  const bool assigns_on_device = device.memory() != nullptr && node_->num_outputs() == 0;
  if (kernel_->has_host_kernel() && (makes_objects_ || HasObjects(node_->input_types())) &&
      !assigns_on_device)
    program().segments[0].get().set_starts_on_host();
}

bool PreparedOp::TakesOnHost(int input) const {
  const auto is_this_input = [&](std::string_view name) {
    const ops::NodeView view = program().steps[0].view();
    return view.NameOf(input) == name;
  };
  return falls_back_to_cpu_ || !device().description().dtypes.Has(node_->input_types()[input].dtype) ||
         (kernel_ != nullptr && std::ranges::any_of(kernel_->host_memory, is_this_input));
}

bool PreparedOp::Serves(const Operation& operation, const Device& device) const {
  const ArgTypes& types = node_->input_types();
  const Handles& inputs = operation.inputs();
  const auto same_range = [](ArgRange a, ArgRange b) { return a.first == b.first && a.last == b.last; };
  return &node_->op_def() == &operation.op_def() && &device == &this->device() &&
         given_attrs_ == operation.attrs() &&
         std::equal(types.begin(), types.end(), inputs.begin(), inputs.end(),
                    [](ArgType type, const Handle* input) { return type.dtype == input->dtype(); }) &&
         std::equal(lists_.begin(), lists_.end(), operation.lists().begin(), operation.lists().end(),
                    same_range);
}

bool PreparedOp::is_elementwise() const {
  if (elementwise_ < 0) elementwise_ = IsElementwiseOp(node_->op_def(), node_->attrs()) ? 1 : 0;
  return elementwise_ > 0;
}

OpCache::OpCache(std::shared_ptr<ContextState> state, Workers workers)
    : workspace_(
          std::make_shared<Workspace>(std::move(state), std::make_shared<ops::ResourceStore>(), workers)) {}

std::shared_ptr<const PreparedOp> OpCache::Prepare(const Operation& operation, Device& device) {
  const uint64_t hash = HashOf(operation);
  const auto find_in = [&](const Table& table) -> std::shared_ptr<const PreparedOp> {
    for (auto each = table.find(hash); each != table.end() && each->first == hash; ++each) {
      if (each->second->Serves(operation, device)) return each->second;
    }
    return nullptr;
  };
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const PreparedOp> op = find_in(recent_);
  if (op) return op;
  op = find_in(older_);
  if (!op) op = std::make_shared<PreparedOp>(workspace_, operation, device);
  // A tensor attr is seldom used twice, and may be large.
  const auto is_tensor = [](const AttrMap::Entry& attr) {
    return attr.second.kind() == AttrValue::Kind::kTensor;
  };
  if (std::any_of(operation.attrs().begin(), operation.attrs().end(), is_tensor)) return op;
  if (recent_.size() == kMostRecentOps) older_ = std::exchange(recent_, {});
  recent_.emplace(hash, op);
  return op;
}

void OpCache::Clear(bool restart_random_streams) {
  const std::lock_guard lock(mutex_);
  const auto node_states =
      restart_random_streams ? std::make_shared<ops::ResourceStore>() : workspace_->node_states;
  workspace_ = std::make_shared<Workspace>(workspace_->state, node_states, workspace_->engine.workers());
  recent_.clear();
  older_.clear();
}

}  // namespace millrace::eager

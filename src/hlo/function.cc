#include "hlo/function.h"

#include "ir/text/values.h"

namespace millrace::hlo {
namespace {

// Each replica is a thread.
constexpr int kMostReplicas = 1024;
// Compiling recurses into callees, and a short text of nested calls could otherwise ask for any amount of
// memory. An instruction takes about 500 bytes.
constexpr int kDeepestCall = 64;
constexpr int64_t kMostInstructions = 1 << 20;

void RequireArguments(const Function& callee, const std::vector<Nest>& arguments) {
  Require(arguments.size() == callee.parameters.size(), "the callee takes {} arguments, got {}",
          callee.parameters.size(), arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Shape given = ShapeOf(arguments[i]);
    Require(given == callee.parameters[i], "the callee's parameter {} is {}, got {}", i, callee.parameters[i],
            given);
  }
}

// In the IR all branches take the same operands.
FunctionPtr TakingAll(const Function& branch, size_t own, const std::vector<Nest>& operands, int replicas) {
  FunctionBuilder builder(replicas);
  const Nest all = builder.Parameter(ShapeOf(Nest::Tuple(operands)));
  return builder.Finish(builder.Call(branch, {all.element(own)}));
}

}  // namespace

Shape ShapeOf(const Nest& nest) {
  return nest.Map<ir::Type>([](Value leaf) { return leaf->type; });
}

std::string ToString(const Shape& shape) {
  if (!shape.is_tuple()) return ir::text::TypeText(shape.leaf());
  const auto element = [&](size_t index) { return ToString(shape.element(index)); };
  return "(" + ir::text::Join(shape.elements().size(), ", ", element) + ")";
}

void Function::Walk(FunctionRef<void(const ir::Instruction&)> on_instruction,
                    FunctionRef<void(const HostStep&)> on_step) const {
  size_t id = 0;
  const auto walk_to = [&](size_t end) {
    for (; id < end; ++id) {
      if ((*computation)[id].opcode != ir::Opcode::kParameter) on_instruction((*computation)[id]);
    }
  };
  for (const HostStep& step : host_steps) {
    walk_to(step.position);
    on_step(step);
  }
  walk_to(computation->size());
}

FunctionBuilder::FunctionBuilder(int replicas) : replicas_(replicas) {
  Require(replicas >= 1 && replicas <= kMostReplicas, "there must be 1 to {} replicas, got {}", kMostReplicas,
          replicas);
}

Nest FunctionBuilder::Parameter(const Shape& shape) {
  function_.parameters.push_back(shape);
  return shape.Map<Value>([&](const ir::Type& type) {
    const Value parameter = builder_.Parameter(type);
    function_.arguments.push_back(parameter.get());
    return parameter;
  });
}

void FunctionBuilder::NoteCallee(const Function& callee, bool is_inlined) {
  if (callee.replicas != 0) {
    Require(callee.replicas == replicas_, "the callee was built for {} replicas, not {}", callee.replicas,
            replicas_);
    function_.replicas = replicas_;
  }
  function_.depth = std::max(function_.depth, callee.depth + (is_inlined ? 0 : 1));
  function_.reach += callee.reach - (is_inlined ? static_cast<int64_t>(callee.computation->size()) : 0);
  Require(function_.depth <= kDeepestCall, "loops and branches are nested more than {} deep", kDeepestCall);
  Require(function_.reach + builder_.size() <= kMostInstructions, "calls reach more than {} instructions",
          kMostInstructions);
}

Nest FunctionBuilder::Call(const Function& callee, const std::vector<Nest>& arguments) {
  RequireArguments(callee, arguments);
  NoteCallee(callee, true);
  Values copies(callee.computation->size());
  const auto bind = [&](const Instructions& originals, const Values& values) {
    for (size_t i = 0; i < originals.size(); ++i) copies[originals[i]->id] = values[i];
  };
  const auto copies_of = [&](std::span<const ir::Instruction* const> originals) {
    Values values;
    for (const ir::Instruction* original : originals) values.push_back(copies[original->id]);
    return values;
  };
  bind(callee.arguments, Nest::Tuple(arguments).Leaves());
  callee.Walk([&](const ir::Instruction& x) { copies[x.id] = builder_.Copy(x, copies_of(x.operands)); },
              [&](const HostStep& step) {
                std::vector<ir::Type> types;
                for (const ir::Instruction* output : step.outputs) types.push_back(output->type);
                bind(step.outputs, AddStep(step.action, copies_of(step.operands), types));
              });
  return callee.result.Around(copies_of(callee.computation->results()));
}

Nest FunctionBuilder::While(const FunctionPtr& condition, const FunctionPtr& body, const Nest& initial) {
  for (const Function* callee : {condition.get(), body.get()}) {
    RequireArguments(*callee, {initial});
    NoteCallee(*callee, false);
  }
  Require(condition->result == Shape(ir::Type{DType::kBool, {}}), "a condition must give pred[], not {}",
          condition->result);
  Require(body->result == body->parameters[0], "a loop's body takes {}, but gives {}", body->parameters[0],
          body->result);
  const bool is_on_host = !condition->host_steps.empty() || !body->host_steps.empty();
  return initial.Around(
      is_on_host ? AddStep(HostStep::Loop{condition, body}, initial.Leaves(), body->result.Leaves())
                 : builder_.While(condition->computation, body->computation, initial.Leaves()));
}

Nest FunctionBuilder::Conditional(Value index, const std::vector<FunctionPtr>& branches,
                                  const std::vector<Nest>& operands) {
  Require(!branches.empty() && branches.size() == operands.size(), "there are {} branches for {} operands",
          branches.size(), operands.size());
  if (index.dtype() == DType::kBool && branches.size() == 2) index = Cast(~index, DType::kI32);
  Require(index->type == ir::Type{DType::kI32, {}},
          "a branch is chosen by an int32 scalar, or by a bool if there are two; got {}", index->type);
  const Shape& result = branches[0]->result;
  HostStep::Choice choice;
  std::vector<ir::ComputationPtr> computations;
  bool is_on_host = false;
  for (size_t i = 0; i < branches.size(); ++i) {
    Require(branches[i]->result == result, "branch {} gives {}, but the first gives {}", i,
            branches[i]->result, result);
    const Function& branch = *choice.branches.emplace_back(TakingAll(*branches[i], i, operands, replicas_));
    NoteCallee(branch, false);
    computations.push_back(branch.computation);
    is_on_host = is_on_host || !branch.host_steps.empty();
  }
  Values leaves = Nest::Tuple(operands).Leaves();
  if (!is_on_host) return result.Around(builder_.Conditional(index, std::move(computations), leaves));
  leaves.insert(leaves.begin(), index);
  return result.Around(AddStep(std::move(choice), leaves, result.Leaves()));
}

Value FunctionBuilder::ReplicaId() {
  function_.replicas = replicas_;
  if (replicas_ == 1) return builder_.Zeros(DType::kU32, {});
  return AddStep(HostStep::ReplicaId(), {}, {ir::Type{DType::kU32, {}}})[0];
}

Values FunctionBuilder::Exchange(Value x, ReplicaLists sources, bool deals_rows) {
  function_.replicas = replicas_;
  const ir::Type type = {x.dtype(), x.dims().from(deals_rows ? 1 : 0)};
  if (replicas_ == 1) return {Reshape(x, type.dims)};
  const std::vector<ir::Type> types(sources[0].size(), type);
  return AddStep(HostStep::Exchange{std::move(sources), type, deals_rows}, {x}, types);
}

Values FunctionBuilder::AddStep(HostStep::Action action, const Values& operands,
                                const std::vector<ir::Type>& outputs) {
  HostStep step = {.action = std::move(action), .position = builder_.size()};
  for (const Value operand : operands) step.operands.push_back(operand.get());
  Values values;
  for (const ir::Type& type : outputs)
    step.outputs.push_back(values.emplace_back(builder_.Parameter(type)).get());
  function_.host_steps.push_back(std::move(step));
  return values;
}

FunctionPtr FunctionBuilder::Finish(const Nest& result) {
  function_.result = ShapeOf(result);
  function_.reach += static_cast<int64_t>(builder_.size());
  function_.computation = builder_.Finish(result.Leaves());
  return std::make_shared<const Function>(std::move(function_));
}

}  // namespace millrace::hlo

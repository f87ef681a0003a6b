#include "service/executable.h"

#include "devices/discovery.h"
#include "ir/verifier.h"

namespace millrace::service {
namespace {

using hlo::HostStep;

std::vector<Tensor> Load(const std::vector<Tensor>& slots, const hlo::Slots& from) {
  std::vector<Tensor> tensors;
  tensors.reserve(from.size());
  for (const int slot : from) tensors.push_back(slots[slot]);
  return tensors;
}

void Store(std::vector<Tensor> tensors, std::vector<Tensor>& slots, const hlo::Slots& to) {
  for (size_t i = 0; i < to.size(); ++i) slots[to[i]] = std::move(tensors[i]);
}

hlo::ReplicaLists TargetsOf(const hlo::ReplicaLists& sources) {
  hlo::ReplicaLists targets(sources.size());
  for (int target = 0; target < std::ssize(sources); ++target) {
    for (const int source : sources[target]) targets[source].push_back(target);
  }
  return targets;
}

}  // namespace

Executable::Executable(const hlo::Function& function, Target& target) : memory_(target.device.memory()) {
  ir::Verify(*function.computation);
  if (!CanRun(target.device, *function.computation)) {
    const auto& device = target.device.description();
    Fail(Code::kUnimplemented, "the computation has an element type that {} ({}) lacks", device.type,
         device.model);
  }
  const hlo::Schedule schedule = CutIntoStages(function);
  for (const hlo::Stage& cut : schedule.stages) {
    stages_.push_back({cut.computation ? target.device.Compile(cut.computation, target.options) : nullptr,
                       cut.inputs, cut.outputs});
    for (const hlo::Stage::Step& step : cut.steps) stages_.back().Add(step, target);
  }
  results_ = schedule.results;
  slot_count_ = schedule.slot_count;
}

void Executable::Stage::Add(const hlo::Stage::Step& step, Target& target) {
  if (std::holds_alternative<HostStep::ReplicaId>(*step.action))
    return replica_ids.push_back(step.outputs[0]);
  if (const auto* exchange = std::get_if<HostStep::Exchange>(step.action)) {
    return exchanges.push_back(
        {target.exchange_count++, step.inputs[0], step.outputs, *exchange, TargetsOf(exchange->sources)});
  }
  const auto* loop = std::get_if<HostStep::Loop>(step.action);
  controls.push_back({loop != nullptr, {}, step.inputs, step.outputs});
  const std::vector<hlo::FunctionPtr> callees = loop != nullptr
                                                    ? std::vector{loop->condition, loop->body}
                                                    : std::get<HostStep::Choice>(*step.action).branches;
  for (const hlo::FunctionPtr& callee : callees) controls.back().callees.emplace_back(*callee, target);
}

std::vector<Tensor> Executable::Run(std::vector<Tensor> arguments, const Replica& replica) const {
  std::vector<Tensor> slots = std::move(arguments);
  slots.resize(slot_count_);
  for (const Stage& stage : stages_) {
    if (stage.plan) stage.RunPlan(slots, replica);
    for (const int slot : stage.replica_ids) slots[slot] = Tensor::Scalar<uint32_t>(replica.id);
    stage.RunExchanges(slots, replica, memory_);
    for (const Control& control : stage.controls)
      Store(control.Run(Load(slots, control.inputs), replica), slots, control.outputs);
  }
  return Load(slots, results_);
}

void Executable::Stage::RunPlan(std::vector<Tensor>& slots, const Replica& replica) const {
  SmallVector<const Tensor*, 16> arguments;
  for (const int slot : inputs) arguments.push_back(&slots[slot]);
  std::vector<Tensor> results(outputs.size());
  plan->Run(arguments, results, replica.cancellation);
  Store(std::move(results), slots, outputs);
}

// Everything is sent before anything is awaited, so the replicas meet once however many collectives there
// are.
void Executable::Stage::RunExchanges(std::vector<Tensor>& slots, const Replica& replica,
                                     DeviceMemory* memory) const {
  for (const Exchange& exchange : exchanges) exchange.Send(slots[exchange.input], replica);
  for (const Exchange& exchange : exchanges) {
    for (size_t i = 0; i < exchange.outputs.size(); ++i)
      slots[exchange.outputs[i]] = exchange.Receive(exchange.step.sources[replica.id][i], replica).In(memory);
  }
}

void Executable::Exchange::Send(const Tensor& tensor, const Replica& replica) const {
  for (const int target : targets[replica.id]) {
    const std::vector<int>& peers = step.sources[target];
    const auto row = [&] {
      return tensor.Row(std::find(peers.begin(), peers.end(), target) - peers.begin());
    };
    replica.rendezvous.Send(replica.id, target, tag, step.deals_rows ? row() : tensor);
  }
}

Tensor Executable::Exchange::Receive(int source, const Replica& replica) const {
  Tensor tensor = replica.rendezvous.Receive(source, replica.id, tag);
  if (ir::TypeOf(tensor) != step.type) {
    Fail(Code::kAborted, "replica {} runs another computation: it sent {} where {} is due", source,
         ir::TypeOf(tensor), step.type);
  }
  return tensor;
}

std::vector<Tensor> Executable::Control::Run(std::vector<Tensor> operands, const Replica& replica) const {
  if (!is_loop) {
    const size_t chosen =
        std::min<size_t>(static_cast<uint32_t>(operands[0].OnHost().item<int32_t>()), callees.size() - 1);
    return callees[chosen].Run({operands.begin() + 1, operands.end()}, replica);
  }
  while (callees[0].Run(operands, replica)[0].OnHost().item<bool>()) {
    replica.cancellation.ThrowIfStopped();
    operands = callees[1].Run(std::move(operands), replica);
  }
  return operands;
}

}  // namespace millrace::service

#include "service/execution.h"

#include "service/spread.h"

namespace millrace::service {

Execution::State::State(hlo::FunctionPtr function, const std::vector<int>& devices, std::vector<Part> parts,
                        std::vector<int> owners, std::shared_ptr<AllocationTracker> tracker)
    : function(std::move(function)),
      parts(std::move(parts)),
      owners(std::move(owners)),
      tracker(std::move(tracker)),
      group(static_cast<int>(devices.size())),
      result{devices, std::vector<Buffers>(devices.size())} {
  if (!is_spread()) return;
  result.spread_shape = this->function->result;
  std::vector<int> here;
  for (const Part& part : this->parts) here.push_back(part.replica);
  group.KeepOnly(here);
}

void Execution::State::Run(Part& part) {
  std::vector<Tensor> arguments = std::move(part.arguments);
  group.Run(part.replica, [&](const Replica& self) {
    std::vector<Tensor> leaves = part.executable->Run(std::move(arguments), self);
    for (Tensor& leaf : leaves) leaf = leaf.In(part.device->hardware.memory());
    part.device->hardware.Synchronize();
    result.replicas[part.replica] = function->result.Around(std::move(leaves));
  });
}

void Execution::State::RunAcross(Job& job) {
  group.Conclude(FailureOf([&] { Ferry(job, group.rendezvous(), owners, function->result); }));
}

DataHandle Execution::State::Wait() {
  group.Wait();
  std::call_once(registering, [&] { handle.id = tracker->Register(std::move(result)); });
  return handle;
}

bool Execution::is_done() const { return Internals::Get(*this).group.is_done(); }

DataHandle Execution::Wait() const {
  return Guarded([&] { return Internals::Get(*this).Wait(); });
}

void Execution::Cancel() const {
  Internals::Get(*this).group.Stop({Code::kCancelled, "the execution was cancelled"});
}

}  // namespace millrace::service

#include "remote/client/dispatcher.h"

#include <algorithm>

namespace millrace::remote {
namespace {

using ops::Role;

// An op on this much data takes about as long as handing it to another thread.
constexpr size_t kMostQuickBytes = size_t{4} << 10;

// An object's size is not its handle's, and the product of two empty matrices may be any size.
bool IsQuick(const eager::PreparedOp& op, const eager::Handles& inputs) {
  const auto is_small = [](const Handle* input) {
    return input->is_ready() && !IsObject(input->dtype()) && input->Wait().size() > 0 &&
           input->Wait().byte_size() <= kMostQuickBytes;
  };
  return op.scales_with_inputs() && op.device().memory() == nullptr && std::ranges::all_of(inputs, is_small);
}

// kCompute for an op that only keeps its functions, as a dataset does.
Role RoleOf(const Operation& operation) {
  if (operation.is_function()) return Role::kCall;
  const std::span<const ops::Kernel* const> kernels = ops::KernelsOf(operation.op_def().name);
  return kernels.empty() ? Role::kCompute : kernels.front()->role;
}

// Resources and variants cannot leave their tasks, so ops go to them.
struct Anchors {
  explicit Anchors(const eager::Handles& inputs) {
    for (const Handle* input : inputs) {
      if (!IsObject(input->dtype())) continue;
      const Place home = {&input->device(), TaskOf(*input)};
      are_apart |= place && place->task != home.task;
      if (!place || input->dtype() == DType::kResource) place = home;
      has_resource |= input->dtype() == DType::kResource;
    }
  }

  std::optional<Place> place;
  bool has_resource = false;
  bool are_apart = false;
};

// With the given backlog it does not wait.
template <typename Submit>
void WithBacklog(Backlog* given, const Submit& submit) {
  MayBlock();
  if (given != nullptr) return submit(*given);
  Backlog own;
  submit(own);
  own.Wait();
}

}  // namespace

std::shared_ptr<const View> Dispatcher::view() const {
  const std::lock_guard lock(mutex_);
  return view_;
}

void Dispatcher::SetView(std::shared_ptr<const View> view) {
  const std::lock_guard lock(mutex_);
  view_.swap(view);
}

void Dispatcher::ForgetFunction(std::string_view name) {
  facts_.Clear();
  const std::shared_ptr<const View> current = view();
  for (const auto& task : current->tasks()) task.second->Forget(name);
}

Dispatcher::Scope Dispatcher::ScopeOfThisThread(const View& view) const {
  eager::Executor& executor = *context_.executor();
  executor.ThrowIfFailed();
  return {view, executor.is_async() ? &executor.backlog() : nullptr};
}

const Place* Dispatcher::Wanted(const View& view, std::string_view device) const {
  if (device.empty()) return nullptr;
  const Place* place = view.Find(device);
  Require(place != nullptr || context_.devices().allows_soft_placement(),
          "there is no device {} among the {} of the cluster", device, view.devices().size());
  return place;
}

OwnedHandles Dispatcher::Execute(const Operation& operation, size_t room, Transfers* transfers) {
  const std::shared_ptr<const View> current = view();
  Scope scope = ScopeOfThisThread(*current);
  scope.room = room;
  scope.transfers = transfers;
  return Dispatch(operation, Wanted(*current, operation.device), scope);
}

OwnedHandles Dispatcher::Dispatch(const Operation& operation, const Place* wanted, const Scope& scope) {
  const Facts facts = facts_.Of(operation);
  const Role role = facts.empty() ? Role::kCompute : RoleOf(operation);
  const Anchors anchors(operation.inputs());
  const Place* place = wanted != nullptr ? wanted : &scope.view.preferred();
  const bool is_elsewhere = anchors.place && anchors.place->task != place->task;

  if (role == Role::kCompute) {
    Require(!anchors.are_apart, "{} takes resources or variants that are on different tasks",
            operation.op_def().name);
    if (anchors.has_resource || is_elsewhere) place = &*anchors.place;
  } else {
    const auto touches_host = [](const auto& each) { return each->touches_host; };
    if (is_elsewhere && wanted == nullptr && !anchors.are_apart && std::ranges::none_of(facts, touches_host))
      place = &*anchors.place;
    const auto is_other_task = [&](const DeviceSpec& spec) {
      return scope.view.Within(*place, spec).task != place->task;
    };
    const auto cannot_run_whole = [&](const auto& each) {
      return (each->needs_dataflow && !place->task) || std::ranges::any_of(each->tasks_named, is_other_task);
    };
    if (anchors.are_apart || (anchors.place && anchors.place->task != place->task) ||
        std::ranges::any_of(facts, cannot_run_whole)) {
      return Spread(operation, role, wanted != nullptr ? *wanted : scope.view.preferred(), scope);
    }
  }
  return place->task ? RunThere(operation, facts, *place, scope) : RunHere(operation, *place->device, scope);
}

OwnedHandles Dispatcher::RunHere(const Operation& operation, const NamedDevice& device, const Scope& scope) {
  // Its attrs may be large.
  if (operation.inputs().size() == 0) MayBlock();
  std::shared_ptr<const eager::PreparedOp> op = context_.Prepare(operation, device);
  if (!IsQuick(*op, operation.inputs())) MayBlock();
  SmallVector<Handle*, 4> made(op->node().num_outputs());
  eager::RequireRoom(operation, made.size(), scope.room);
  context_.Run(std::move(op), operation, device, *scope.view.cpu().device, made);
  return {made.begin(), made.end()};
}

OwnedHandles Dispatcher::RunThere(const Operation& operation, const Facts& facts, const Place& place,
                                  const Scope& scope) {
  const AttrMap attrs = operation.AllAttrs();
  const OpDef& op = operation.op_def();
  const ArgTypes types = OutputTypes(op, attrs);
  eager::RequireRoom(operation, types.size(), scope.room);
  context_.LogPlacement(operation, *place.device);
  for (const std::shared_ptr<const FunctionFacts>& each : facts) place.task->Define(each->definitions);

  const int64_t id = place.task->NewOpId();
  Work work = {.item = OperationFields(id, op.name, attrs, place.device->name, operation.is_function())};
  OwnedHandles outputs;
  for (int i = 0; i < std::ssize(types); ++i) {
    RemoteTensorPtr output = PendingTensor(place, id, i, types[i].dtype);
    work.outputs.push_back(output->slot);
    outputs.push_back(HandleOf(std::move(output)));
  }
  WithBacklog(scope.backlog, [&](Backlog& backlog) {
    for (Handle* input : operation.inputs()) AddInput(work, *input, place, scope.view, backlog);
    work.item = std::move(work.item).InField(item_field::kOperation);
    place.task->Submit(std::move(work), backlog);
  });
  return outputs;
}

OwnedHandle Dispatcher::Copy(Handle& handle, std::string_view device) {
  const std::shared_ptr<const View> current = view();
  const Scope scope = ScopeOfThisThread(*current);
  const Place* wanted = Wanted(*current, device);
  const Place& place = wanted != nullptr ? *wanted : current->cpu();
  if (!place.task) return OwnedHandle(context_.CopyHere(&handle, *place.device));
  if (TaskOf(handle) == place.task) {
    Operation identity(context_.library(), "Identity");
    identity.AddInput(&handle);
    return std::move(RunThere(identity, {}, place, scope).front());
  }
  RemoteTensorPtr copy;
  WithBacklog(scope.backlog, [&](Backlog& backlog) { copy = StartCopy(handle, place, *current, backlog); });
  return HandleOf(std::move(copy));
}

}  // namespace millrace::remote

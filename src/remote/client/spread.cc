// Calls, branches and loops whose work is on more than one task.

#include "remote/client/dispatcher.h"

namespace millrace::remote {
namespace {

using ops::Role;

// Each level is a few frames of the stack. Keras nests a call for each level of layers.
constexpr int kMostDepth = 100;

SmallVector<Handle*, 4> PointersTo(std::span<const OwnedHandle> handles) {
  SmallVector<Handle*, 4> pointers;
  for (const OwnedHandle& handle : handles) pointers.push_back(handle.get());
  return pointers;
}

}  // namespace

OwnedHandles Dispatcher::Spread(const Operation& operation, Role role, const Place& place,
                                const Scope& outer) {
  if (outer.depth >= kMostDepth)
    Fail(Code::kResourceExhausted, "calls across tasks nest over {} deep", kMostDepth);
  const AttrMap attrs = operation.AllAttrs();
  const size_t count = OutputTypes(operation.op_def(), attrs).size();
  eager::RequireRoom(operation, count, outer.room);
  if (outer.backlog != nullptr) outer.backlog->Wait();

  Backlog backlog;
  const Scope scope = {outer.view, &backlog, outer.transfers, kAnyRoom, outer.depth + 1};
  const std::span<Handle* const> inputs = operation.inputs();
  const auto call = [&](const FunctionAttr& function, std::span<Handle* const> arguments) {
    return RunInOrder(function.name, function.attrs, arguments, place, scope);
  };
  Require(!inputs.empty() || (role != Role::kIf && role != Role::kCase),
          "a branch needs an input that chooses it");
  OwnedHandles outputs;
  if (operation.is_function()) {
    outputs = SpreadFunction(operation, place, scope);
  } else if (role == Role::kIf) {
    outputs =
        call(attrs.Get(IsTrue(inputs[0], scope) ? "then_branch" : "else_branch").Func(), inputs.subspan(1));
  } else if (role == Role::kCase) {
    const std::vector<FunctionAttr>& branches = attrs.Get("branches").Funcs();
    Require(!branches.empty(), "a Case needs a branch");
    const auto index = static_cast<size_t>(inputs[0]->Wait().OnHost().item<int32_t>());
    outputs = call(branches[std::min(index, branches.size() - 1)], inputs.subspan(1));
  } else if (role == Role::kWhile) {
    outputs = SpreadLoop(attrs, inputs, place, scope);
  } else {
    outputs = call(attrs.Get("f").Func(), inputs);
  }
  backlog.Wait();
  Require(outputs.size() == count, "{} has {} outputs, but its function gives {}", operation.op_def().name,
          count, outputs.size());
  return outputs;
}

OwnedHandles Dispatcher::SpreadFunction(const Operation& call, const Place& place, const Scope& scope) {
  const std::shared_ptr<const FunctionBody> body =
      context_.library().Instantiate(call.op_def().name, call.AllAttrs());
  const auto run = [&](const Node& node, std::span<const OwnedHandle> inputs) {
    return RunInOrder(node.op(), node.attrs(), PointersTo(inputs),
                      scope.view.Within(place, ParseDeviceName(node.device())), scope);
  };
  return RunDataflow(*body, call.inputs(), run, scope.transfers, context_.cancellation());
}

OwnedHandles Dispatcher::SpreadLoop(const AttrMap& attrs, std::span<Handle* const> inputs, const Place& place,
                                    const Scope& scope) {
  OwnedHandles values;
  for (Handle* input : inputs) values.push_back(Share(input));
  const auto call = [&](std::string_view attr) {
    const FunctionAttr& function = attrs.Get(attr).Func();
    return RunInOrder(function.name, function.attrs, PointersTo(values), place, scope);
  };
  while (true) {
    context_.cancellation().ThrowIfStopped();
    const OwnedHandles condition = call("cond");
    Require(condition.size() == 1, "a loop's condition must give one result, not {}", condition.size());
    if (!IsTrue(condition[0].get(), scope)) return values;
    values = call("body");
  }
}

// Ops without effects are not waited for, so they reach their tasks in batches.
OwnedHandles Dispatcher::RunInOrder(std::string_view name, const AttrMap& attrs,
                                    std::span<Handle* const> inputs, const Place& place, const Scope& scope) {
  Operation operation(context_.library(), name);
  for (const AttrMap::Entry& attr : attrs) {
    // Notes such as _output_shapes would make each node an op of its own to prepare.
    if (!attr.first.starts_with('_')) operation.SetAttr(attr.first, attr.second);
  }
  for (Handle* input : inputs) operation.AddInput(input);
  if (operation.op_def().is_stateful || operation.is_function() || scope.backlog->has_failed()) {
    scope.backlog->Wait();
    context_.executor()->WaitQuietly();
  }
  return Dispatch(operation, &place, scope);
}

bool Dispatcher::IsTrue(Handle* condition, const Scope& scope) {
  return RunInOrder("ToBool", {}, {&condition, 1}, scope.view.cpu(), scope)[0]->Wait().item<bool>();
}

}  // namespace millrace::remote

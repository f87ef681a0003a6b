#include "remote/client/handles.h"

#include <algorithm>

#include "proto/tensor_proto.h"

namespace millrace::remote {
namespace {

// Sending this much with each use costs less than naming a copy and releasing it.
constexpr size_t kMostInlineBytes = 2048;

class Copies final : public eager::RemoteCopies {
 public:
  explicit Copies(RemoteTensorPtr original = nullptr) : original(std::move(original)) {}

  static Copies& Of(Handle& handle) {
    if (handle.copies() == nullptr) handle.SetCopies(std::make_unique<Copies>());
    return static_cast<Copies&>(*handle.copies());
  }

  const Dims& WaitForDims() override { return original->task->WaitFor(*original->slot); }

  const Tensor& Fetch() override {
    const std::lock_guard lock(fetch_mutex_);
    if (!fetched_) fetched_ = original->task->Fetch(original);
    return fetched_;
  }

  RemoteTensorPtr FindMirror(Task& task, const Backlog& backlog) {
    const std::lock_guard lock(mirror_mutex_);
    for (const RemoteTensorPtr& mirror : mirrors_) {
      if (mirror->task.get() == &task && task.IsUsable(*mirror->slot, backlog)) return mirror;
    }
    return nullptr;
  }

  void KeepMirror(const RemoteTensorPtr& fresh) {
    const std::lock_guard lock(mirror_mutex_);
    std::erase_if(mirrors_,
                  [&](const RemoteTensorPtr& old) { return old->task->name() == fresh->task->name(); });
    mirrors_.push_back(fresh);
  }

  // Null where this process has the tensor itself.
  const RemoteTensorPtr original;

 private:
  std::mutex fetch_mutex_;
  Tensor fetched_;
  std::mutex mirror_mutex_;
  std::vector<RemoteTensorPtr> mirrors_;
};

Outgoing SendTensorItem(Outgoing tensor, const Slot& copy) {
  WireWriter writer;
  writer.Int(send_tensor_field::kOpId, copy.op_id);
  writer.Bytes(send_tensor_field::kDevice, copy.device->name);
  Outgoing fields(writer);
  fields.AddMessage(send_tensor_field::kTensor, std::move(tensor));
  return std::move(fields).InField(item_field::kSendTensor);
}

// The source offers the tensor under a name, and the returned item asks for it. That is not submitted before
// the offer stands, since it would wait for ever if the offer failed.
Outgoing OfferTo(const Slot& copy, const RemoteTensorPtr& source, const Place& from) {
  const AttrMap route = {{"tensor_name", fmt::format("copy_{}", copy.op_id)},
                         {"send_device", from.device->name},
                         {"send_device_incarnation", static_cast<int64_t>(from.incarnation)},
                         {"recv_device", copy.device->name},
                         {"client_terminated", false}};
  const auto with_type = [&](std::string_view attr) {
    AttrMap attrs = route;
    attrs.Set(attr, copy.dtype);
    return attrs;
  };
  Outgoing send = OperationFields(from.task->NewOpId(), "_Send", with_type("T"), from.device->name);
  AddInput(send, source->slot->name());
  from.task->Run({.item = std::move(send).InField(item_field::kOperation), .inputs = {source}});
  return OperationFields(copy.op_id, "_Recv", with_type("tensor_type"), copy.device->name)
      .InField(item_field::kOperation);
}

}  // namespace

RemoteTensorPtr PendingTensor(const Place& place, int64_t op_id, int output, DType dtype) {
  return std::make_shared<RemoteTensor>(place.task, Slot{op_id, output, dtype, place.device});
}

OwnedHandle HandleOf(RemoteTensorPtr tensor) {
  const Slot& slot = *tensor->slot;
  return OwnedHandle(new Handle(slot.dtype, *slot.device, std::make_unique<Copies>(std::move(tensor))));
}

std::shared_ptr<Task> TaskOf(const Handle& handle) {
  return handle.is_remote() ? static_cast<Copies*>(handle.copies())->original->task : nullptr;
}

RemoteTensorPtr StartCopy(Handle& handle, const Place& to, const View& view, Backlog& backlog) {
  RequireMovable(handle.dtype());
  RemoteTensorPtr copy = PendingTensor(to, to.task->NewOpId(), 0, handle.dtype());
  const Place* from = handle.is_remote() ? view.Find(handle.device().name) : nullptr;
  Work work = {.outputs = {copy->slot}};
  if (from != nullptr && from->task == TaskOf(handle)) {
    work.item = OfferTo(*copy->slot, Copies::Of(handle).original, *from);
  } else {
    // The reply to this gives no shape.
    copy->slot->dims = handle.Wait().dims();
    work.item = SendTensorItem(Outgoing(handle.Wait()), *copy->slot);
  }
  to.task->Submit(std::move(work), backlog);
  return copy;
}

OwnedHandle SendHome(std::string_view resource, const View& view) {
  const std::string_view device = DeviceOfResource(resource);
  const Place* home = view.Find(device);
  Require(home != nullptr && home->task, "a resource was sent for '{}', which is no device of another task",
          device);
  RemoteTensorPtr there = PendingTensor(*home, home->task->NewOpId(), 0, DType::kResource);
  home->task->Run(
      {.item = SendTensorItem(Outgoing(std::string(resource)), *there->slot), .outputs = {there->slot}});
  return HandleOf(std::move(there));
}

void AddInput(Work& operation, Handle& input, const Place& place, const View& view, Backlog& backlog) {
  if (!input.is_remote() && input.dtype() != DType::kString && input.Wait().byte_size() <= kMostInlineBytes) {
    return operation.item.AddMessage(operation_field::kInput,
                                     Outgoing(input.Wait()).InField(input_field::kTensor));
  }
  Copies& copies = Copies::Of(input);
  RemoteTensorPtr there = copies.original;
  if (!there || there->task != place.task) there = copies.FindMirror(*place.task, backlog);
  if (!there) copies.KeepMirror(there = StartCopy(input, place, view, backlog));
  AddInput(operation.item, there->slot->name());
  operation.inputs.push_back(std::move(there));
}

}  // namespace millrace::remote

#include "remote/worker/session.h"

#include "ops/state/variable.h"
#include "proto/tensor_proto.h"
#include "remote/worker/optimized_ops.h"

namespace millrace::remote {
namespace {

// None is contacted before it is needed.
Tasks PeersOf(const ContextRequest& request, const Settings& settings) {
  std::map<std::string, Address> addresses;
  for (const auto& [job, tasks] : request.def.jobs) {
    for (const auto& [index, address] : tasks) addresses[TaskName(job, index)] = Address::Parse(address);
  }
  const auto own = addresses.find(TaskName(request.def.job, request.def.task));
  Require(own != addresses.end(), "the cluster lacks the task that the request is for");
  const User user = {static_cast<int>(std::distance(addresses.begin(), own)),
                     static_cast<int>(addresses.size())};
  addresses.erase(own);
  Tasks peers;
  for (const auto& [name, address] : addresses)
    peers[name] = Task::Create(Channel::Create(name, address, settings), request.context_id, user);
  return peers;
}

// Of the fields 1 to `last`, which are alternatives, the one that comes last. Later numbers are unknown
// fields.
std::optional<WireReader> ChosenField(WireReader reader, uint32_t last) {
  std::optional<WireReader> chosen;
  while (reader.Next()) {
    if (reader.field() <= last) chosen = reader;
  }
  return chosen;
}

}  // namespace

Session::Session(Commons& commons, const ContextRequest& request)
    : commons_(commons),
      id_(request.context_id),
      keep_alive_seconds_(request.keep_alive_seconds),
      shares_variables_(!request.def.isolates_state),
      context_({.config = commons.config}),
      dispatcher_(context_) {
  Require(!request.def.jobs.empty(), "a new context needs its cluster");
  Update(request);
}

Session::~Session() { commons_.rendezvous.EndContext(id_); }

void Session::Update(const ContextRequest& request) {
  // An update that changes nothing for this task comes without a cluster.
  if (!request.def.jobs.empty()) {
    MayBlock();
    const std::string own_task = TaskName(commons_.job, commons_.task);
    const std::string meant = TaskName(request.def.job, request.def.task);
    Require(meant == own_task, "the request is for {}, but this is {}", meant, own_task);
    std::vector<eager::DeviceAttributes> devices = commons_.devices;
    devices.insert(devices.end(), request.devices.begin(), request.devices.end());
    dispatcher_.SetView(std::make_shared<View>(context_.devices(), commons_.job, commons_.task, devices,
                                               PeersOf(request, commons_.settings)));
  }
  view_id_ = request.view_id;
}

bool Session::HasExpired(Clock::time_point now) const {
  return keep_alive_seconds_ > 0 &&
         (now - last_contact_.load()) / std::chrono::seconds(1) >= keep_alive_seconds_;
}

void Session::Close() {
  context_.Cancel();
  const std::shared_ptr<const View> view = dispatcher_.view();
  for (const auto& task : view->tasks()) task.second->Close({Code::kCancelled, "the context was closed"});
}

OwnedHandle Session::Find(const HandleName& name) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = handles_.find({name.op_id, name.output});
    if (found != handles_.end()) return Share(found->second.get());
  }
  // TensorFlow leaves it to a function to get its inputs from other tasks.
  const std::shared_ptr<const View> view = dispatcher_.view();
  const Place* home = view->Find(name.device);
  Require(home != nullptr && home->task && ElementSize(name.dtype) > 0,
          "this task holds no output {} of op {}: it failed, or was released", name.output, name.op_id);
  return HandleOf(std::make_shared<RemoteTensor>(
      home->task, Slot{name.op_id, name.output, name.dtype, home->device, Slot::kReady}));
}

void Session::Keep(Key key, OwnedHandle handle) {
  const std::lock_guard lock(mutex_);
  // What was there leaves in `handle`, and so is freed outside the lock.
  const auto entry = handles_.try_emplace(key).first;
  entry->second.swap(handle);
  if (!entry->second) handles_.erase(entry);
}

Outgoing Session::Enqueue(const Incoming& request, const ServedCall& call) {
  Outgoing reply;
  for (WireReader reader(request.bytes()); reader.Next();) {
    if (reader.field() == enqueue_field::kItem)
      reply.AddMessage(kOnlyField, RunItem(reader.Message(), request, call));
  }
  return reply;
}

Outgoing Session::RunItem(WireReader item, const Incoming& message, const ServedCall& call) {
  Require(!item.rest().empty(), "an item of the queue is empty");
  std::optional<WireReader> chosen = ChosenField(item, item_field::kRemoveFunction);
  if (!chosen) Fail(Code::kUnimplemented, "an item of the queue is of an unknown kind");
  const uint32_t kind = chosen->field();
  const WireReader body = chosen->Message();
  switch (kind) {
    case item_field::kOperation: {
      const Request request = ParseOperation(body, message);
      return Deliver(request.id, Execute(request.operation, call));
    }
    case item_field::kRelease: {
      const HandleName name = ParseHandleName(body);
      Keep({name.op_id, name.output}, nullptr);
      break;
    }
    case item_field::kSendTensor: KeepTensors(body, message); break;
    case item_field::kRegisterFunction: RegisterFunction(body); break;
    case item_field::kRemoveFunction: {
      std::optional<WireReader> name = ChosenField(body, kOnlyField);
      if (name) RemoveFunction(name->Bytes());
      break;
    }
    case item_field::kCleanUpStep: {
      std::optional<WireReader> step = ChosenField(body, kOnlyField);
      commons_.rendezvous.EndStep(step ? step->Int() : 0);
      break;
    }
    // The items before it have finished.
    case item_field::kSync: break;
    default:
      Fail(Code::kUnimplemented, "Millrace does not serve queue items of kind {}, such as packed handles",
           kind);
  }
  return {};
}

Session::Request Session::ParseOperation(WireReader reader, const Incoming& message) {
  std::string_view name;
  for (WireReader fields = reader; fields.Next();) {
    if (fields.field() == operation_field::kName) name = fields.Bytes();
  }
  if (FindOpDef(name) == nullptr) MayBlock();
  Request request = {.operation = Operation(context_.library(), name)};
  OwnedHandles inputs;
  while (reader.Next()) {
    switch (reader.field()) {
      case operation_field::kId: request.id = reader.Int(); break;
      case operation_field::kStep: request.step = reader.Int(); break;
      case operation_field::kDevice: request.operation.device = reader.Bytes(); break;
      case operation_field::kInput: inputs.push_back(ParseInput(reader.Message(), message)); break;
      case operation_field::kAttrs: {
        AttrMap::Entry attr = ParseAttrEntry(reader);
        request.operation.SetAttr(attr.first, std::move(attr.second));
        break;
      }
      default: break;
    }
  }
  // Only now, or they would override the attrs.
  for (const OwnedHandle& input : inputs) request.operation.AddInput(input.get());
  return request;
}

OwnedHandle Session::ParseInput(WireReader reader, const Incoming& message) {
  std::optional<WireReader> input = ChosenField(reader, input_field::kTensor);
  Require(input.has_value(), "an input is neither a handle nor a tensor");
  if (input->field() == input_field::kHandle) return Find(ParseHandleName(input->Message()));
  return Receive(input->Bytes(), message);
}

OwnedHandle Session::Receive(std::string_view tensor, const Incoming& message) {
  if (ParseTensorHeader(tensor).dtype != DType::kResource)
    return OwnedHandle(new Handle(message.TensorAt(tensor, commons_.settings), runtime::NamedCpu()));
  MayBlock();
  return SendHome(tensor, *dispatcher_.view());
}

OwnedHandles Session::Execute(const Operation& operation, const ServedCall& call) {
  const std::string& op = operation.op_def().name;
  if (IsSend(op) || IsReceive(op)) return Transfer(operation, call);
  if (op == "VarHandleOp" && shares_variables_) return NameVariable(operation);
  return dispatcher_.Execute(operation);
}

// Outside functions, a context's id is its step.
OwnedHandles Session::Transfer(const Operation& operation, const ServedCall& call) {
  Step step(commons_, dispatcher_.view(), id_, static_cast<int64_t>(id_), call, context_.cancellation());
  OwnedHandles outputs;
  if (IsSend(operation.op_def().name)) {
    Require(operation.inputs().size() == 1, "_Send takes one input, got {}", operation.inputs().size());
    step.Send(operation.attrs(), {}, operation.inputs()[0]);
    return outputs;
  }
  step.StartReceiving(operation.attrs(), {}, 0);
  const OwnedHandle value = step.WaitForArrival().value;
  Require(value != nullptr, "the tensor is on a branch that was not taken");
  outputs.push_back(dispatcher_.Copy(*value, operation.device));
  return outputs;
}

// Clients that give the same name get the same variable.
OwnedHandles Session::NameVariable(const Operation& operation) {
  const AttrMap attrs = operation.AllAttrs();
  const std::pair key(attrs.Get("container").String(), attrs.Get("shared_name").String());
  if (key.second.empty() || key.second == ops::kAnonymousName) return dispatcher_.Execute(operation);
  MayBlock();
  const std::lock_guard lock(commons_.variables_mutex);
  std::weak_ptr<Object>& shared = commons_.variables[key];
  if (const ObjectPtr existing = shared.lock())
    context_.resources().FindOrCreate<ops::Variable>(key.first, key.second, [&] { return existing; });
  OwnedHandles outputs = dispatcher_.Execute(operation);
  shared = outputs[0]->Wait().item<ObjectPtr>();
  return outputs;
}

// `numbers` are the outputs' positions in the function that these are a part of.
Outgoing Session::Deliver(int64_t op_id, OwnedHandles outputs, std::span<const int> numbers) {
  Outgoing result;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    OwnedHandle& output = outputs[i];
    if (op_id == kReturnOutputs) {
      result.AddMessage(result_field::kTensor, Outgoing(output->Wait()));
      continue;
    }
    // The client takes it to be here. An object cannot be, so ops on it are passed on.
    if (output->is_remote() && !IsObject(output->dtype()))
      output.reset(new Handle(output->Wait(), runtime::NamedCpu()));
    WireWriter shape;
    WriteField(shape, result_field::kShape, PartialShape(output->WaitForDims()));
    result.Append(Outgoing(shape));
    Keep({op_id, i < std::ssize(numbers) ? numbers[i] : i}, std::move(output));
  }
  return result;
}

Outgoing Session::RunComponent(const Incoming& request, const ServedCall& call) {
  WireReader operation = std::string_view();
  std::vector<int> numbers;
  for (WireReader reader(request.bytes()); reader.Next();) {
    if (reader.field() == component_field::kOperation) operation = reader.Message();
    if (reader.field() == component_field::kOutputNumbers)
      reader.EachInt([&](int64_t number) { numbers.push_back(static_cast<int>(number)); });
  }
  const Request component = ParseOperation(operation, request);
  Step step(commons_, dispatcher_.view(), id_, component.step, call, context_.cancellation());
  return Deliver(component.id, dispatcher_.Execute(component.operation, Dispatcher::kAnyRoom, &step),
                 numbers);
}

void Session::KeepTensors(WireReader reader, const Incoming& message) {
  int64_t op_id = 0;
  std::string_view device;
  OwnedHandles tensors;
  while (reader.Next()) {
    if (reader.field() == send_tensor_field::kOpId) op_id = reader.Int();
    if (reader.field() == send_tensor_field::kDevice) device = reader.Bytes();
    if (reader.field() == send_tensor_field::kTensor) tensors.push_back(Receive(reader.Bytes(), message));
  }
  for (int i = 0; i < std::ssize(tensors); ++i) {
    OwnedHandle handle = std::move(tensors[i]);
    if (!handle->is_remote() && !device.ends_with("CPU:0")) {
      MayBlock();
      handle = dispatcher_.Copy(*handle, device);
    }
    Keep({op_id, i}, std::move(handle));
  }
}

void Session::RegisterFunction(WireReader reader) {
  MayBlock();
  FunctionLibrary& library = context_.library();
  const auto add_part = [&](std::string_view bytes) {
    FunctionDef function = ParseFunctionDef(bytes);
    // A part brings its own optimised forms of the functions that it calls, which mean the same.
    if (library.Contains(function.signature.name)) return;
    RestorePlainOps(function);
    library.Add(function);
  };
  std::string_view function;
  bool is_component = false;
  while (reader.Next()) {
    if (reader.field() == register_field::kFunction) function = reader.Bytes();
    if (reader.field() == register_field::kIsComponent) is_component = reader.Bool();
    if (reader.field() != register_field::kLibrary) continue;
    for (WireReader callees = reader.Message(); callees.Next();) {
      if (callees.field() == kOnlyField) add_part(callees.Bytes());
    }
  }
  if (is_component) return add_part(function);
  library.Add(LibraryDef{{SerializedFunction::Of(std::string(function))}});
}

void Session::RemoveFunction(std::string_view name) {
  MayBlock();
  if (!context_.library().Contains(name)) return;
  context_.RemoveFunction(name);
  dispatcher_.ForgetFunction(name);
}

}  // namespace millrace::remote

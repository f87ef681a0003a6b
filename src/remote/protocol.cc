#include "remote/protocol.h"

#include <unistd.h>

#include "graph/device_name.h"

namespace millrace::remote {
namespace {

namespace device_field {
enum : uint32_t { kName = 1, kType = 2, kMemory = 4, kIncarnation = 6 };
}
namespace handle_field {
enum : uint32_t { kOpId = 1, kOutput = 2, kDevice = 3, kDType = 5 };
}

// The two requests number their common fields differently.
struct ContextFields {
  uint32_t devices;
  uint32_t context_id;
  uint32_t view_id;
};
constexpr ContextFields kCreateFields = {6, 7, 8};
constexpr ContextFields kUpdateFields = {2, 3, 4};
namespace context_field {
enum : uint32_t { kServerDef = 1, kKeepAlive = 3, kClearsOthers = 10 };
}

eager::DeviceAttributes ParseDevice(WireReader reader) {
  eager::DeviceAttributes device;
  while (reader.Next()) {
    if (reader.field() == device_field::kName) device.name = reader.Bytes();
    if (reader.field() == device_field::kType) device.type = reader.Bytes();
    if (reader.field() == device_field::kMemory) device.memory_bytes = reader.Int();
    if (reader.field() == device_field::kIncarnation) device.incarnation = reader.Fixed64();
  }
  return device;
}

}  // namespace

uint64_t RandomId() {
  uint64_t id = 0;
  if (getentropy(&id, sizeof(id)) != 0) Fail(Code::kInternal, "the system gives no random numbers");
  return id | 1;
}

std::string TaskName(const std::string& job, int task) { return ToString(DeviceSpec{job, 0, task}); }

Outgoing RequestTo(uint64_t context_id) {
  WireWriter writer;
  writer.Fixed64(kContextIdField, context_id);
  return Outgoing(writer);
}

uint64_t Fixed64Of(WireReader message, uint32_t field) {
  uint64_t value = 0;
  while (message.Next()) {
    if (message.field() == field) value = message.Fixed64();
  }
  return value;
}

void WriteDevices(WireWriter& writer, uint32_t field, std::span<const eager::DeviceAttributes> devices) {
  for (const eager::DeviceAttributes& device : devices) {
    writer.Nested(field, [&] {
      writer.Bytes(device_field::kName, device.name);
      writer.Bytes(device_field::kType, device.type);
      writer.IntIfSet(device_field::kMemory, device.memory_bytes);
      writer.Fixed64(device_field::kIncarnation, device.incarnation);
    });
  }
}

std::vector<eager::DeviceAttributes> DevicesOf(WireReader message, uint32_t field) {
  std::vector<eager::DeviceAttributes> devices;
  while (message.Next()) {
    if (message.field() == field) devices.push_back(ParseDevice(message.Message()));
  }
  return devices;
}

HandleName ParseHandleName(WireReader reader) {
  HandleName name;
  while (reader.Next()) {
    if (reader.field() == handle_field::kOpId) name.op_id = reader.Int();
    if (reader.field() == handle_field::kOutput) name.output = reader.Int32();
    if (reader.field() == handle_field::kDevice) name.device = reader.Bytes();
    if (reader.field() == handle_field::kDType) name.dtype = static_cast<DType>(reader.Int32());
  }
  return name;
}

void Write(WireWriter& writer, const HandleName& name) {
  writer.Int(handle_field::kOpId, name.op_id);
  writer.IntIfSet(handle_field::kOutput, name.output);
  writer.BytesIfSet(handle_field::kDevice, name.device);
  writer.IntIfSet(handle_field::kDType, static_cast<int>(name.dtype));
}

Outgoing OperationFields(int64_t id, std::string_view name, const AttrMap& attrs, std::string_view device,
                         bool is_function) {
  WireWriter writer;
  writer.Int(operation_field::kId, id);
  writer.Bytes(operation_field::kName, name);
  WriteAttrs(writer, operation_field::kAttrs, attrs);
  writer.Bytes(operation_field::kDevice, device);
  writer.IntIfSet(operation_field::kIsFunction, is_function ? 1 : 0);
  return Outgoing(writer);
}

void AddInput(Outgoing& operation, const HandleName& input) {
  WireWriter writer;
  writer.Nested(operation_field::kInput, [&] { WriteField(writer, input_field::kHandle, input); });
  operation.Append(Outgoing(writer));
}

ContextRequest ParseContextRequest(WireReader reader, bool is_update) {
  const ContextFields& fields = is_update ? kUpdateFields : kCreateFields;
  ContextRequest request = {.devices = DevicesOf(reader, fields.devices),
                            .context_id = Fixed64Of(reader, fields.context_id),
                            .view_id = Fixed64Of(reader, fields.view_id)};
  while (reader.Next()) {
    if (reader.field() == context_field::kServerDef) request.def = ParseServerDef(reader.Message());
    if (is_update) continue;
    if (reader.field() == context_field::kKeepAlive) request.keep_alive_seconds = reader.Int();
    if (reader.field() == context_field::kClearsOthers) request.clears_other_contexts = reader.Bool();
  }
  return request;
}

Outgoing Encode(const ContextRequest& request, bool is_update) {
  const ContextFields& fields = is_update ? kUpdateFields : kCreateFields;
  WireWriter writer;
  WriteField(writer, context_field::kServerDef, request.def);
  WriteDevices(writer, fields.devices, request.devices);
  writer.Fixed64(fields.context_id, request.context_id);
  writer.Fixed64(fields.view_id, request.view_id);
  if (!is_update) {
    writer.IntIfSet(context_field::kKeepAlive, request.keep_alive_seconds);
    writer.IntIfSet(context_field::kClearsOthers, request.clears_other_contexts ? 1 : 0);
  }
  return Outgoing(writer);
}

}  // namespace millrace::remote

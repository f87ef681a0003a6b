#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "eager/cluster.h"
#include "remote/rpc/message.h"

// The methods and messages of TensorFlow's EagerService, and those of its WorkerService that go with them.
namespace millrace::remote {

namespace method {
inline constexpr char kCreateContext[] = "/tensorflow.eager.EagerService/CreateContext";
inline constexpr char kUpdateContext[] = "/tensorflow.eager.EagerService/UpdateContext";
inline constexpr char kCloseContext[] = "/tensorflow.eager.EagerService/CloseContext";
inline constexpr char kKeepAlive[] = "/tensorflow.eager.EagerService/KeepAlive";
inline constexpr char kEnqueue[] = "/tensorflow.eager.EagerService/Enqueue";
inline constexpr char kStreamingEnqueue[] = "/tensorflow.eager.EagerService/StreamingEnqueue";
inline constexpr char kWaitQueueDone[] = "/tensorflow.eager.EagerService/WaitQueueDone";
inline constexpr char kRunComponentFunction[] = "/tensorflow.eager.EagerService/RunComponentFunction";
inline constexpr char kGetStatus[] = "/tensorflow.WorkerService/GetStatus";
inline constexpr char kRecvTensor[] = "/tensorflow.WorkerService/RecvTensor";
}  // namespace method

// Field numbers, by message. A message that has only one field of interest numbers it 1.
inline constexpr uint32_t kOnlyField = 1;
// In every request that names a context, apart from CreateContext and UpdateContext.
inline constexpr uint32_t kContextIdField = 1;

namespace enqueue_field {
enum : uint32_t { kItem = 3 };
}
namespace item_field {
enum : uint32_t {
  kRelease = 1,
  kOperation = 2,
  kSendTensor = 3,
  kRegisterFunction = 4,
  kCleanUpStep = 5,
  kSync = 6,
  kRemoveFunction = 8,
};
}
namespace operation_field {
enum : uint32_t { kId = 1, kName = 2, kAttrs = 5, kDevice = 6, kStep = 8, kIsFunction = 9, kInput = 10 };
}
namespace input_field {
enum : uint32_t { kHandle = 1, kTensor = 2 };
}
namespace send_tensor_field {
enum : uint32_t { kOpId = 1, kTensor = 2, kDevice = 3 };
}
namespace register_field {
enum : uint32_t { kFunction = 1, kIsComponent = 2, kLibrary = 3 };
}
// What an item or a component function gives back.
namespace result_field {
enum : uint32_t { kShape = 1, kTensor = 2 };
}
namespace component_field {
enum : uint32_t { kOperation = 2, kOutputNumbers = 3 };
}
namespace close_field {
enum : uint32_t { kViewId = 2 };
}
namespace created_field {
enum : uint32_t { kDevices = 2 };
}
namespace recv_field {
enum : uint32_t { kStep = 1, kKey = 2, kRequestId = 7 };
}
namespace received_field {
enum : uint32_t { kTensor = 1, kIsDead = 2 };
}

// An operation with this id leaves no handles, and its outputs come back in the reply.
inline constexpr int64_t kReturnOutputs = -1;

// Never 0.
uint64_t RandomId();
// "/job:<job>/replica:0/task:<task>".
std::string TaskName(const std::string& job, int task);

// The start of a request to that context.
Outgoing RequestTo(uint64_t context_id);
// 0 where the message lacks it.
uint64_t Fixed64Of(WireReader message, uint32_t field);

void WriteDevices(WireWriter& writer, uint32_t field, std::span<const eager::DeviceAttributes> devices);
std::vector<eager::DeviceAttributes> DevicesOf(WireReader message, uint32_t field);

// A RemoteTensorHandle.
struct HandleName {
  int64_t op_id = 0;
  int output = 0;
  std::string_view device;
  DType dtype = DType::kInvalid;
};
HandleName ParseHandleName(WireReader reader);
void Write(WireWriter& writer, const HandleName& name);

// An Operation's fields, apart from its inputs.
Outgoing OperationFields(int64_t id, std::string_view name, const AttrMap& attrs, std::string_view device,
                         bool is_function = false);
void AddInput(Outgoing& operation, const HandleName& input);

// A CreateContextRequest, or an UpdateContextRequest, which has only the first four.
struct ContextRequest {
  ServerDef def;
  std::vector<eager::DeviceAttributes> devices;
  uint64_t context_id = 0;
  // Counts the updates.
  uint64_t view_id = 0;
  int64_t keep_alive_seconds = 0;
  bool clears_other_contexts = false;
};
ContextRequest ParseContextRequest(WireReader reader, bool is_update);
Outgoing Encode(const ContextRequest& request, bool is_update);

}  // namespace millrace::remote

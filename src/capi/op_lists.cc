// The lists of ops and of kernels.

#include "capi/status.h"
#include "ops/registry.h"
#include "proto/op_def.h"
#include "proto/wire.h"
#include "tensorflow/c/c_api.h"

using namespace millrace;
using namespace millrace::capi;

namespace {

// An OpList and a KernelList are each one repeated field.
constexpr uint32_t kListEntry = 1;

enum KernelField : uint32_t { kOp = 1, kDeviceType = 2, kConstraint = 3, kHostMemory = 4 };
enum ConstraintField : uint32_t { kAttr = 1, kAllowed = 2 };

AttrValue AllowedTypes(DTypeSet allowed) {
  std::vector<DType> dtypes;
  for (int number = TF_FLOAT; number <= TF_UINT4; ++number) {
    if (allowed.Has(static_cast<DType>(number))) dtypes.push_back(static_cast<DType>(number));
  }
  return dtypes;
}

void WriteKernel(WireWriter& writer, std::string_view op, const ops::Kernel& kernel) {
  writer.Bytes(kOp, op);
  writer.Bytes(kDeviceType, kernel.device.empty() ? ops::kCpuDevice : kernel.device);
  for (const ops::TypeConstraint& constraint : kernel.constraints) {
    writer.Nested(kConstraint, [&] {
      writer.Bytes(kAttr, constraint.attr);
      WriteField(writer, kAllowed, AllowedTypes(constraint.allowed));
    });
  }
  for (const std::string_view argument : kernel.host_memory) writer.Bytes(kHostMemory, argument);
}

TF_Buffer* NewKernelList(const std::vector<std::string_view>& op_names) {
  WireWriter writer;
  for (const std::string_view op : op_names) {
    for (const ops::Kernel* kernel : ops::KernelsOf(op))
      writer.Nested(kListEntry, [&] { WriteKernel(writer, op, *kernel); });
  }
  return NewBuffer(writer.Take());
}

}  // namespace

TF_Buffer* TF_GetAllOpList() {
  return Guard(nullptr, [] {
    WireWriter writer;
    for (const std::string_view name : AllOpNames()) WriteField(writer, kListEntry, GetOpDef(name));
    return NewBuffer(writer.Take());
  });
}

TF_Buffer* TF_GetAllRegisteredKernels(TF_Status* status) {
  return Guard(status, [] { return NewKernelList(AllOpNames()); });
}

TF_Buffer* TF_GetRegisteredKernelsForOp(const char* name, TF_Status* status) {
  return Guard(status, [&] { return NewKernelList({TextOf(name)}); });
}

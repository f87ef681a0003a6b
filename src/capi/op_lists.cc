// The lists of ops, of kernels and of ApiDefs.

#include <mutex>

#include "base/hash.h"
#include "capi/status.h"
#include "ops/registry.h"
#include "proto/api_def.h"
#include "tensorflow/c/c_api.h"

using namespace millrace;
using namespace millrace::capi;

struct TF_ApiDefMap {
  std::mutex mutex;
  StringMap<ApiDef> by_op;
  // Reading renames the parts in the documentation, after which no merge could be consistent.
  bool was_read = false;
};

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

TF_ApiDefMap* TF_NewApiDefMap(TF_Buffer* op_list_buffer, TF_Status* status) {
  return Guard(status, [&] {
    auto map = std::make_unique<TF_ApiDefMap>();
    for (WireReader reader(BytesOf(op_list_buffer)); reader.Next();) {
      if (reader.field() != kListEntry) continue;
      const OpDef op = ParseOpDef(reader.Message());
      map->by_op[op.name] = DefaultApiDef(op);
    }
    return map.release();
  });
}

void TF_DeleteApiDefMap(TF_ApiDefMap* apimap) { delete apimap; }

void TF_ApiDefMapPut(TF_ApiDefMap* api_def_map, const char* text, size_t text_len, TF_Status* status) {
  Guard(status, [&] {
    const std::lock_guard lock(Deref(api_def_map, "map").mutex);
    if (api_def_map->was_read)
      Fail(Code::kFailedPrecondition, "TF_ApiDefMapPut must come before TF_ApiDefMapGet");
    for (const ApiDef& changes : ParseApiDefsText(BytesOf(text, text_len))) {
      const auto found = api_def_map->by_op.find(changes.op);
      if (found != api_def_map->by_op.end()) MergeApiDef(found->second, changes);
    }
  });
}

TF_Buffer* TF_ApiDefMapGet(TF_ApiDefMap* api_def_map, const char* name, size_t name_len, TF_Status* status) {
  return Guard(status, [&]() -> TF_Buffer* {
    const std::lock_guard lock(Deref(api_def_map, "map").mutex);
    if (!std::exchange(api_def_map->was_read, true)) {
      for (auto& [op, api] : api_def_map->by_op) RenameInDocs(api);
    }
    const auto found = api_def_map->by_op.find(BytesOf(name, name_len));
    return found != api_def_map->by_op.end() ? NewBuffer(Serialize(found->second)) : nullptr;
  });
}

#include "ops/debug_dump.h"

#include <atomic>
#include <chrono>

#include "base/files.h"
#include "base/json.h"
#include "base/text.h"
#include "ops/file_access.h"
#include "proto/tensor_proto.h"

namespace millrace::ops {
namespace {

enum EventField : uint32_t { kWallTime = 1, kGraphDef = 4, kSummary = 5, kLogMessage = 6 };
enum ValueField : uint32_t { kTag = 1, kWatchKey = 7, kTensor = 8, kMetadata = 9 };
constexpr uint32_t kSummaryValue = 1;
constexpr uint32_t kPluginData = 1;
constexpr uint32_t kPluginName = 1;
constexpr uint32_t kPluginContent = 2;
constexpr uint32_t kLogText = 2;
constexpr uint32_t kTensorContent = 4;

// Readers order the dumps by these microseconds, so no two are the same.
int64_t NextStamp() {
  static std::atomic<int64_t> last = 0;
  const int64_t now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  int64_t earlier = last;
  while (!last.compare_exchange_weak(earlier, std::max(now, earlier + 1))) {
  }
  return std::max(now, earlier + 1);
}

// One level of a path.
std::string Escaped(std::string_view name) {
  const bool is_dots = name == "." || name == "..";
  std::string escaped;
  for (const unsigned char letter : name) {
    const bool is_safe = !is_dots && letter >= ' ' && letter != '/';
    escaped += is_safe ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
  }
  return escaped;
}

std::string Replaced(std::string_view text, char old_letter, char new_letter) {
  std::string replaced(text);
  std::ranges::replace(replaced, old_letter, new_letter);
  return replaced;
}

std::string DeviceFolder(const std::string& folder, std::string_view device) {
  return folder + "/_tfdbg_device_" + Escaped(Replaced(Replaced(device, '/', ','), ':', '_'));
}

void WriteEvent(const std::string& path, FunctionRef<void(WireWriter&)> fill) {
  WireWriter event;
  event.Double(kWallTime, static_cast<double>(NextStamp()));
  fill(event);
  MakeFolders(ParentFolder(path));
  WriteFile(path, event.Take());
}

void WriteValue(WireWriter& writer, const DumpKey& key, const Tensor& tensor) {
  writer.Bytes(kTag, key.node);
  writer.Bytes(kWatchKey, fmt::format("{}:{}:{}", key.node, key.output, key.debug_op));
  writer.Nested(kTensor, [&] {
    Write(writer, tensor);
    // A lone number is written in a field of its type, but readers take that for an uninitialized tensor.
    if (tensor.size() == 1 && tensor.dtype() != DType::kString) {
      writer.Bytes(kTensorContent, {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()});
    }
  });
  WireWriter plugin;
  plugin.Bytes(kPluginName, "debugger");
  plugin.Bytes(kPluginContent, fmt::format(R"({{"device":{},"outputSlot":{},"numChunks":1,"chunkIndex":0}})",
                                           JsonString(key.device), key.output));
  writer.Nested(kMetadata, [&] { writer.Bytes(kPluginData, plugin.Take()); });
}

}  // namespace

std::string FolderOfDebugUrl(std::string_view url) {
  if (!url.starts_with(kFileScheme) || url == kFileScheme) {
    Fail(url.starts_with("grpc://") ? Code::kUnimplemented : Code::kUnavailable,
         "cannot dump to '{}': a debug URL must be file://FOLDER", url);
  }
  return std::string(url.substr(kFileScheme.size()));
}

std::string TensorDumpPath(const std::string& folder, const DumpKey& key) {
  std::string path = DeviceFolder(folder, key.device);
  std::string_view rest = key.node;
  do {
    path += "/" + Escaped(TakeUntil(rest, '/'));
  } while (!rest.empty());
  return fmt::format("{}_{}_{}_{}", path, key.output, key.debug_op, NextStamp());
}

std::string PortDumpPath(const std::string& folder, std::string_view node, bool is_input, int64_t index) {
  return fmt::format("{}/node-io-dump/step-0/{}:{}:{}_{}", folder, Escaped(Replaced(node, '/', '-')),
                     is_input ? "in" : "out", index, NextStamp());
}

void WriteTensorDump(const std::string& path, const DumpKey& key, const Tensor& tensor) {
  WriteEvent(path, [&](WireWriter& event) {
    event.Nested(kSummary, [&] { event.Nested(kSummaryValue, [&] { WriteValue(event, key, tensor); }); });
  });
}

void WriteGraphDump(const std::string& folder, std::string_view device, std::string_view graph_def) {
  WriteEvent(fmt::format("{}/_tfdbg_graph_hash{}_{}", DeviceFolder(folder, device),
                         std::hash<std::string_view>()(graph_def), NextStamp()),
             [&](WireWriter& event) { event.Bytes(kGraphDef, graph_def); });
}

void WriteRunDump(const std::string& folder, int64_t run_index, std::string_view json) {
  WriteEvent(fmt::format("{}/_tfdbg_core_metadata_sessionrun{:014}_{}", folder, run_index, NextStamp()),
             [&](WireWriter& event) { event.Nested(kLogMessage, [&] { event.Bytes(kLogText, json); }); });
}

}  // namespace millrace::ops

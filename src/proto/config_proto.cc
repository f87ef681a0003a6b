#include "proto/config_proto.h"

#include "proto/wire.h"

namespace millrace {
namespace {

namespace config_field {
enum : uint32_t {
  kDeviceCount = 1,
  kIntraOpThreads = 2,
  kInterOpThreads = 5,
  kAllowSoftPlacement = 7,
  kOperationTimeout = 11,
};
}

constexpr uint32_t kRunTimeoutField = 2;

void ParseDeviceCount(WireReader reader, SessionConfig& config) {
  std::string type;
  int count = 0;
  while (reader.Next()) {
    if (reader.field() == kMapKey) type = reader.Bytes();
    if (reader.field() == kMapValue) count = reader.Int32();
  }
  config.device_count[type] = count;
}

}  // namespace

int SessionConfig::cpu_count() const {
  const auto found = device_count.find("CPU");
  return found != device_count.end() ? found->second : 1;
}

SessionConfig ParseSessionConfig(std::string_view bytes) {
  SessionConfig config;
  for (WireReader reader(bytes); reader.Next();) {
    switch (reader.field()) {
      case config_field::kDeviceCount: ParseDeviceCount(reader.Message(), config); break;
      case config_field::kIntraOpThreads: config.intra_op_threads = reader.Int32(); break;
      case config_field::kInterOpThreads: config.inter_op_threads = reader.Int32(); break;
      case config_field::kAllowSoftPlacement: config.allow_soft_placement = reader.Bool(); break;
      case config_field::kOperationTimeout: config.operation_timeout_ms = reader.Int(); break;
      default: break;
    }
  }
  return config;
}

std::string Serialize(const SessionConfig& config) {
  WireWriter writer;
  for (const auto& entry : config.device_count) {
    writer.Nested(config_field::kDeviceCount, [&] {
      writer.Bytes(kMapKey, entry.first);
      writer.Int(kMapValue, entry.second);
    });
  }
  writer.IntIfSet(config_field::kIntraOpThreads, config.intra_op_threads);
  writer.IntIfSet(config_field::kInterOpThreads, config.inter_op_threads);
  writer.IntIfSet(config_field::kAllowSoftPlacement, config.allow_soft_placement);
  writer.IntIfSet(config_field::kOperationTimeout, config.operation_timeout_ms);
  return writer.Take();
}

RunOptions ParseRunOptions(std::string_view bytes) {
  RunOptions options;
  for (WireReader reader(bytes); reader.Next();) {
    if (reader.field() == kRunTimeoutField) options.timeout_ms = reader.Int();
  }
  return options;
}

}  // namespace millrace

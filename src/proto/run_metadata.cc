#include "proto/run_metadata.h"

#include "proto/wire.h"

namespace millrace {
namespace {

enum RunMetadataField { kStepStats = 1 };
enum StepStatsField { kDeviceStats = 1 };
enum DeviceStatsField { kDevice = 1, kNodeStats = 2 };
enum NodeStatsField { kNodeName = 1, kAllStart = 2, kOpEnd = 4, kAllEnd = 5, kLabel = 8 };

void WriteDevice(WireWriter& writer, const std::string& device,
                 const std::vector<RunMetadata::NodeTime>& times) {
  writer.Bytes(kDevice, device);
  for (const RunMetadata::NodeTime& time : times) {
    writer.Nested(kNodeStats, [&] {
      writer.Bytes(kNodeName, time.node);
      writer.IntIfSet(kAllStart, time.start_micros);
      writer.IntIfSet(kOpEnd, time.duration_micros);
      writer.IntIfSet(kAllEnd, time.duration_micros);
      writer.BytesIfSet(kLabel, time.label);
    });
  }
}

}  // namespace

void Write(WireWriter& writer, const RunMetadata& metadata) {
  if (metadata.steps.empty()) return;
  writer.Nested(kStepStats, [&] {
    for (const auto& device : metadata.steps) {
      writer.Nested(kDeviceStats, [&] { WriteDevice(writer, device.first, device.second); });
    }
  });
}

}  // namespace millrace

#include "eager/cluster.h"

#include "base/hash.h"

namespace millrace::eager {
namespace {

// The nominal limit that TensorFlow reports for a CPU. Neither library enforces it.
constexpr int64_t kCpuMemoryBytes = int64_t{256} << 20;

}  // namespace

std::vector<DeviceAttributes> AttributesOf(const runtime::LocalDevices& devices, const std::string& job,
                                           int task) {
  static const uint64_t first_use = std::chrono::system_clock::now().time_since_epoch().count();
  std::vector<DeviceAttributes> all;
  for (const NamedDevice* named : devices.List()) {
    const std::string& type = named->spec.type;
    all.push_back({ToString(DeviceSpec{job, 0, task, type, named->spec.index}), type,
                   type == "CPU" ? kCpuMemoryBytes : named->device->description().memory_bytes,
                   HashMix(first_use, all.size()) | 1});
  }
  return all;
}

const RemoteModule& TheRemoteModule() { return *MILLRACE_FROM_MODULE("remote", millrace_remote_module)(); }

}  // namespace millrace::eager

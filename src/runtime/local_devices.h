#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "devices/device.h"
#include "graph/device_name.h"
#include "proto/config_proto.h"

namespace millrace::runtime {

// A device under its full name. CPU:0, CPU:1 and so on are names of one Device. There is one of these for
// each name, and it is never destroyed.
struct NamedDevice {
  DeviceSpec spec;
  std::string name;
  Device* device;
};

const NamedDevice& NamedCpu(int index = 0);
const NamedDevice& Named(Device& device);

// The devices of this process that a config allows. A module is loaded only once its devices are needed.
class LocalDevices {
 public:
  // Throws INVALID_ARGUMENT if the config asks for a device that is absent.
  explicit LocalDevices(const SessionConfig& config);

  // For work that nobody placed: what the config or MILLRACE_DEVICE names, else the first accelerator, else
  // CPU:0.
  const NamedDevice& preferred() const { return *preferred_; }
  bool was_asked_for_preferred() const { return was_asked_for_preferred_; }
  bool allows_soft_placement() const { return allows_soft_placement_; }

  // Goes by the type and the index alone. With no type it is the preferred one's. Null if there is none.
  const NamedDevice* Find(const DeviceSpec& spec) const;
  // The INVALID_ARGUMENT for a name that Find does not find.
  Error Absent(std::string_view name) const;
  std::vector<const NamedDevice*> List() const;

 private:
  std::span<Device* const> AllowedOfType(std::string_view type) const;
  const NamedDevice& Choose(const std::string& wish) const;

  decltype(SessionConfig::device_count) most_by_type_;
  int cpu_count_;
  bool allows_soft_placement_;
  bool was_asked_for_preferred_;
  const NamedDevice* preferred_ = &NamedCpu();
};

}  // namespace millrace::runtime

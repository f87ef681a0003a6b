#include "runtime/local_devices.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>

#include "devices/discovery.h"

namespace millrace::runtime {
namespace {

// Far above any machine's devices, and low enough to list.
constexpr int kMostCpuDevices = 4096;

const NamedDevice& Intern(Device& device, int index) {
  static auto* const named = new std::map<std::pair<Device*, int>, NamedDevice>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  NamedDevice& found = (*named)[{&device, index}];
  if (found.name.empty()) {
    const DeviceSpec spec = {"localhost", 0, 0, device.description().type, index};
    found = {spec, ToString(spec), &device};
  }
  return found;
}

}  // namespace

const NamedDevice& NamedCpu(int index) {
  static const NamedDevice& first = Intern(TheCpu(), 0);
  return index == 0 ? first : Intern(TheCpu(), index);
}

const NamedDevice& Named(Device& device) { return Intern(device, device.description().index); }

LocalDevices::LocalDevices(const SessionConfig& config)
    : most_by_type_(config.device_count),
      cpu_count_(config.cpu_count()),
      allows_soft_placement_(config.allow_soft_placement) {
  Require(cpu_count_ >= 1 && cpu_count_ <= kMostCpuDevices, "there must be 1 to {} CPU devices, not {}",
          kMostCpuDevices, cpu_count_);
  const char* variable = std::getenv("MILLRACE_DEVICE");
  const std::string wish = config.device.empty() && variable != nullptr ? variable : config.device;
  was_asked_for_preferred_ = !wish.empty();
  preferred_ = &Choose(wish);
}

const NamedDevice& LocalDevices::Choose(const std::string& wish) const {
  if (!wish.empty()) {
    const NamedDevice* found = Find(ParseShortDeviceName(wish));
    if (found == nullptr) throw Absent(ToString(ParseShortDeviceName(wish)));
    return *found;
  }
  for (const std::string_view type : kModuleDeviceTypes) {
    if (!MayHaveAccelerator(type)) continue;
    for (Device* device : AllowedOfType(type)) {
      if (device->description().is_accelerator) return Named(*device);
    }
  }
  return NamedCpu();
}

std::span<Device* const> LocalDevices::AllowedOfType(std::string_view type) const {
  const auto most = most_by_type_.find(type);
  if (most == most_by_type_.end()) return DevicesOfType(type).devices;
  if (most->second <= 0) return {};
  const std::vector<Device*>& all = DevicesOfType(type).devices;
  return {all.data(), std::min<size_t>(all.size(), most->second)};
}

const NamedDevice* LocalDevices::Find(const DeviceSpec& spec) const {
  if (spec.type.empty() && spec.index < 0) return preferred_;
  const std::string& type = spec.type.empty() ? preferred_->spec.type : spec.type;
  const int index = std::max(spec.index, 0);
  if (type == "CPU") return index < cpu_count_ ? &NamedCpu(index) : nullptr;
  const std::span<Device* const> devices = AllowedOfType(type);
  return index < std::ssize(devices) ? &Named(*devices[index]) : nullptr;
}

Error LocalDevices::Absent(std::string_view name) const {
  const std::string type = ParseDeviceName(name).type;
  const bool is_cpu = type.empty() || type == "CPU";
  const size_t count = is_cpu ? cpu_count_ : AllowedOfType(type).size();
  std::string reason = fmt::format("this process has {} of that type", count);
  if (!is_cpu && most_by_type_.contains(type)) {
    reason += ", given the config's device_count";
  } else if (count == 0) {
    reason = DevicesOfType(type).reason;
  }
  return {Code::kInvalidArgument, fmt::format("there is no device {}: {}", name, reason)};
}

std::vector<const NamedDevice*> LocalDevices::List() const {
  std::vector<const NamedDevice*> list(cpu_count_);
  for (int i = 0; i < cpu_count_; ++i) list[i] = &NamedCpu(i);
  for (const std::string_view type : kModuleDeviceTypes) {
    for (Device* device : AllowedOfType(type)) list.push_back(&Named(*device));
  }
  return list;
}

}  // namespace millrace::runtime

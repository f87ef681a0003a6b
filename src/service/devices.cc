#include "service/devices.h"

#include "base/ascii.h"
#include "base/name_list.h"
#include "devices/discovery.h"

namespace millrace::service {
namespace {

// Each may get a thread.
constexpr int kMostDevices = 1024;

const std::string& TypeOf(const Device& device) { return device.hardware.description().type; }

}  // namespace

Devices::Devices(int cpu_count, int least_of_others) : least_of_others_(least_of_others) {
  Require(cpu_count >= 1 && cpu_count <= kMostDevices, "there must be 1 to {} CPU devices, got {}",
          kMostDevices, cpu_count);
  for (int i = 0; i < cpu_count; ++i) devices_.emplace_back(TheCpu(), i);
}

Device& Devices::operator[](int number) {
  const std::shared_lock lock(mutex_);
  return devices_[number];
}

std::vector<std::string> Devices::names() const {
  const std::shared_lock lock(mutex_);
  std::vector<std::string> names;
  for (const Device& device : devices_) names.push_back(device.name);
  return names;
}

std::string Devices::Open(const std::string& type) {
  if (type == "CPU") return "";
  const FoundDevices& found = DevicesOfType(type);
  if (found.devices.empty()) return found.reason;
  Require(least_of_others_ <= kMostDevices, "there can be at most {} {} devices, not {}", kMostDevices, type,
          least_of_others_);
  const std::lock_guard lock(mutex_);
  if (std::any_of(devices_.begin(), devices_.end(), [&](const Device& d) { return TypeOf(d) == type; }))
    return "";
  for (int i = 0; i < std::max<int64_t>(least_of_others_, std::ssize(found.devices)); ++i)
    devices_.emplace_back(*found.devices[i % found.devices.size()], i);
  return "";
}

std::vector<int> Devices::FindFrom(std::string_view name) {
  const std::string wanted = AsciiUpper(std::string(name));
  const std::string type = wanted.substr(0, wanted.find(':'));
  const std::string reason = Open(type);
  std::vector<int> numbers;
  std::shared_lock lock(mutex_);
  for (int number = 0; number < std::ssize(devices_); ++number) {
    const Device& device = devices_[number];
    if (TypeOf(device) == type && (!numbers.empty() || wanted == type || wanted == device.name))
      numbers.push_back(number);
  }
  lock.unlock();
  if (!numbers.empty()) return numbers;
  Fail(Code::kNotFound, "there is no device '{}'{}; there are {}", name,
       reason.empty() ? "" : fmt::format(" ({})", reason), ListOf(names()));
}

void Devices::Validate(const std::vector<int>& numbers) const {
  Require(!numbers.empty(), "a device handle needs a device");
  const std::shared_lock lock(mutex_);
  for (auto number = numbers.begin(); number != numbers.end(); ++number) {
    Require(static_cast<size_t>(*number) < devices_.size(), "there is no device {}: the service has {}",
            *number, devices_.size());
    const Device& device = devices_[*number];
    Require(std::find(numbers.begin(), number, *number) == number, "{} is asked for twice", device.name);
    Require(TypeOf(device) == TypeOf(devices_[numbers[0]]), "{} and {} are not of one kind", device.name,
            devices_[numbers[0]].name);
  }
}

}  // namespace millrace::service

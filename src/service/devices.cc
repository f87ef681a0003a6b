#include "service/devices.h"

#include "base/name_list.h"
#include "cpu/compile.h"

namespace millrace::service {

Devices::Devices(int cpu_count) {
  // Each may get a thread.
  constexpr int kMostDevices = 1024;
  Require(cpu_count >= 1 && cpu_count <= kMostDevices, "there must be 1 to {} CPU devices, got {}",
          kMostDevices, cpu_count);
  for (int i = 0; i < cpu_count; ++i) devices_.emplace_back(fmt::format("CPU:{}", i), cpu::Compile);
}

std::vector<std::string> Devices::names() const {
  std::vector<std::string> names;
  for (const Device& device : devices_) names.push_back(device.name);
  return names;
}

int Devices::Find(std::string_view name) const {
  std::string wanted(name);
  for (char& letter : wanted) {
    if (letter >= 'a' && letter <= 'z') letter += 'A' - 'a';
  }
  for (int number = 0; number < std::ssize(devices_); ++number) {
    if (devices_[number].name == wanted || devices_[number].name == wanted + ":0") return number;
  }
  Fail(Code::kNotFound, "there is no device '{}'; there are {}", name, ListOf(names()));
}

void Devices::Validate(const std::vector<int>& numbers) const {
  Require(!numbers.empty(), "a device handle needs a device");
  for (auto number = numbers.begin(); number != numbers.end(); ++number) {
    Require(static_cast<size_t>(*number) < devices_.size(), "there is no device {}: the service has {}",
            *number, devices_.size());
    const Device& device = devices_[*number];
    Require(std::find(numbers.begin(), number, *number) == number, "{} is asked for twice", device.name);
    Require(device.back_end == devices_[numbers[0]].back_end, "{} and {} are not of one kind", device.name,
            devices_[numbers[0]].name);
  }
}

}  // namespace millrace::service

#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "devices/device.h"

namespace millrace {

inline constexpr std::array<std::string_view, 2> kModuleDeviceTypes = {"GPU", "SYCL"};

Device& TheCpu();

struct FoundDevices {
  std::vector<Device*> devices;
  // Why there are none.
  std::string reason;
};

// Loads the type's module the first time that it is asked for. Any other type has no devices.
const FoundDevices& DevicesOfType(std::string_view type);

// Whether DevicesOfType might find an accelerator. It loads nothing: starting SYCL takes far longer than
// running a small model.
bool MayHaveAccelerator(std::string_view type);

// Waits for every device that has been loaded.
void SynchronizeDevices();

// Whether the device has every dtype that it takes or computes. A constant counts only where it is used.
bool CanRun(const Device& device, const ir::Instruction& instruction);
bool CanRun(const Device& device, const ir::Computation& computation);

}  // namespace millrace

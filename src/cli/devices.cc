#include "cli/commands.h"
#include "cli/printing.h"
#include "devices/discovery.h"
#include "runtime/local_devices.h"

namespace millrace::cli {

void Devices() {
  const runtime::LocalDevices devices({});
  for (const runtime::NamedDevice* named : devices.List()) {
    const Device::Description& description = named->device->description();
    const bool is_preferred = named == &devices.preferred();
    const bool is_shunned = named->device != &TheCpu() && !description.is_accelerator;
    fmt::print("{:<8}{}{}{:.1f} GB{}\n", fmt::format("{}:{}", named->spec.type, named->spec.index),
               Printable(description.model), description.model.empty() ? "" : ", ",
               static_cast<double>(description.memory_bytes) / 1e9,
               is_preferred ? " (default)"
               : is_shunned ? " (really the CPU, so used only when asked for)"
                            : "");
  }
  for (const std::string_view type : kModuleDeviceTypes) {
    const FoundDevices& found = DevicesOfType(type);
    if (found.devices.empty()) fmt::print("{:<8}none: {}\n", type, Printable(found.reason));
  }
}

}  // namespace millrace::cli

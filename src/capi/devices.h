#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/local_devices.h"
#include "tensorflow/c/c_api.h"

struct TF_DeviceList {
  struct Device {
    std::string name;
    std::string type;
    int64_t memory_bytes;
    // Tells a device from an earlier one of the same name.
    uint64_t incarnation;
  };

  std::vector<Device> devices;
};

namespace millrace::capi {

TF_DeviceList DeviceListOf(const runtime::LocalDevices& devices);

}  // namespace millrace::capi

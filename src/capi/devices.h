#pragma once

#include <cstdint>
#include <string>
#include <vector>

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

// "/job:localhost/replica:0/task:0/device:CPU:0" and so on.
TF_DeviceList LocalCpuDevices(int count);

}  // namespace millrace::capi

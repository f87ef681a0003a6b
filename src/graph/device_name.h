#pragma once

#include <string>
#include <string_view>

namespace millrace {

// A device name, any part of which may be left open: empty for text, and -1 for a number.
struct DeviceSpec {
  std::string job;
  int replica = -1;
  int task = -1;
  // In capitals.
  std::string type;
  int index = -1;

  // Whether a device of a process that is in no cluster could fit.
  bool IsLocal() const { return (job.empty() || job == "localhost") && replica <= 0 && task <= 0; }
};

// Takes "/job:j/replica:0/task:0/device:CPU:0", any of its parts, and the old "/cpu:0". Throws
// INVALID_ARGUMENT.
DeviceSpec ParseDeviceName(std::string_view name);

// Also takes what people type: "gpu", "cuda:1", "SYCL:0".
DeviceSpec ParseShortDeviceName(std::string_view name);

// In the full spelling, without the parts that are open.
std::string ToString(const DeviceSpec& spec);

}  // namespace millrace

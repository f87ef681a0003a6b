#include "graph/device_name.h"

#include <algorithm>
#include <charconv>

#include "base/ascii.h"
#include "base/error.h"
#include "base/text.h"

namespace millrace {

DeviceSpec ParseDeviceName(std::string_view name) {
  const auto require = [&](bool holds) {
    Require(holds, "'{}' is not a device name, such as /device:CPU:0", name);
  };
  const auto number = [&](std::string_view text) {
    int value = -1;
    if (text == "*") return value;
    const char* end = text.data() + text.size();
    require(std::from_chars(text.data(), end, value).ptr == end && value >= 0);
    return value;
  };
  DeviceSpec spec;
  for (std::string_view rest = name; !rest.empty();) {
    std::string_view part = TakeUntil(rest, '/');
    if (part.empty()) continue;
    const std::string_view key = TakeUntil(part, ':');
    require(!part.empty());
    if (key == "job") {
      spec.job = part == "*" ? "" : part;
    } else if (key == "replica" || key == "task") {
      (key == "task" ? spec.task : spec.replica) = number(part);
    } else {
      const std::string_view type = key == "device" ? TakeUntil(part, ':') : key;
      spec.type = type == "cpu" ? "CPU" : type == "gpu" ? "GPU" : type == "*" ? "" : type;
      require(key == "device" || spec.type == "CPU" || spec.type == "GPU");
      spec.index = part.empty() ? -1 : number(part);
    }
  }
  return spec;
}

DeviceSpec ParseShortDeviceName(std::string_view name) {
  if (name.find('/') != name.npos || name.starts_with("device:")) return ParseDeviceName(name);
  DeviceSpec spec = ParseDeviceName("/device:" + std::string(name));
  spec.type = AsciiUpper(spec.type);
  if (spec.type == "CUDA") spec.type = "GPU";
  spec.index = std::max(spec.index, 0);
  return spec;
}

std::string ToString(const DeviceSpec& spec) {
  std::string name = spec.job.empty() ? "" : "/job:" + spec.job;
  if (spec.replica >= 0) name += "/replica:" + std::to_string(spec.replica);
  if (spec.task >= 0) name += "/task:" + std::to_string(spec.task);
  if (!spec.type.empty())
    name += "/device:" + spec.type + ":" + (spec.index < 0 ? "*" : std::to_string(spec.index));
  return name;
}

}  // namespace millrace

#pragma once

#include <deque>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <vector>

#include "devices/device.h"
#include "service/work_queue.h"

namespace millrace::service {

// Where one replica runs. Several may share the hardware.
struct Device {
  Device(millrace::Device& hardware, int index)
      : name(fmt::format("{}:{}", hardware.description().type, index)), index(index), hardware(hardware) {}

  const std::string name;
  // Among those of its type.
  const int index;
  millrace::Device& hardware;
  WorkQueue queue;
};

// A service's devices, by number: the CPU's, and then those of each other type from the first time that it is
// asked for. Safe from many threads.
class Devices {
 public:
  // A type that has fewer than `least_of_others` devices gets that many, which share them in turn.
  Devices(int cpu_count, int least_of_others);

  Device& operator[](int number);
  std::vector<std::string> names() const;

  // The named device, and those of its type that follow it. Throws NOT_FOUND, listing the names.
  std::vector<int> FindFrom(std::string_view name);
  // Throws INVALID_ARGUMENT unless there are some, and they all exist, differ, and are of one type.
  void Validate(const std::vector<int>& numbers) const;

 private:
  // Adds the type's devices unless they are there. Returns why there are none, if so.
  std::string Open(const std::string& type);

  const int least_of_others_;
  mutable std::shared_mutex mutex_;
  std::deque<Device> devices_;
};

}  // namespace millrace::service

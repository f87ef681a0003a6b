#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ir/executable.h"
#include "service/work_queue.h"

namespace millrace::service {

using BackEnd = std::unique_ptr<ir::Executable> (*)(const ir::ComputationPtr&, const ir::CompileOptions&);

struct Device {
  Device(std::string name, BackEnd back_end) : name(std::move(name)), back_end(back_end) {}

  std::string name;
  BackEnd back_end;
  WorkQueue queue;
};

// A service's devices, by number. This is the one place that chooses back ends.
class Devices {
 public:
  explicit Devices(int cpu_count);

  Device& operator[](int number) { return devices_[number]; }
  const Device& operator[](int number) const { return devices_[number]; }
  std::vector<std::string> names() const;

  // Throws NOT_FOUND, listing the names.
  int Find(std::string_view name) const;
  // Throws INVALID_ARGUMENT unless there are some, and they all exist, differ, and have one back end.
  void Validate(const std::vector<int>& numbers) const;

 private:
  std::deque<Device> devices_;
};

}  // namespace millrace::service

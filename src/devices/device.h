#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/device_memory.h"
#include "base/module.h"
#include "ir/executable.h"

namespace millrace {

// Something that runs computations: the CPU, or an accelerator that a module found. Safe from many threads,
// and never destroyed.
class Device {
 public:
  struct Description {
    // "CPU", "GPU" or "SYCL", and the position among the devices of that type.
    std::string type;
    int index = 0;
    // The maker's name for it.
    std::string model;
    int64_t memory_bytes = 0;
    // What it can hold and compute with.
    DTypeSet dtypes = {};
    // False for the CPU, whichever API drives it. Only an accelerator gets work that nobody placed.
    bool is_accelerator = false;
  };

  virtual const Description& description() const = 0;
  // Null for the CPU.
  virtual DeviceMemory* memory() = 0;

  // Every dtype in `computation` must be one of the description's. On the CPU the arguments must be in host
  // memory. Elsewhere each may be there or in memory(), the results are in memory(), and a run may return
  // before the device has finished, but only once its checks have passed.
  virtual std::unique_ptr<ir::Executable> Compile(ir::ComputationPtr computation,
                                                  const ir::CompileOptions& options) = 0;

  // Waits for the work that runs left behind.
  virtual void Synchronize() {}

 protected:
  ~Device() = default;
};

}  // namespace millrace

// What the cuda and sycl modules export. It is called once, and throws an Error if there is no device.
MILLRACE_MODULE_EXPORT void millrace_open_devices(std::vector<millrace::Device*>& devices);

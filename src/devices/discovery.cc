#include "devices/discovery.h"

#include <unistd.h>

#include <algorithm>

#include "cpu/compile.h"

namespace millrace {
namespace {

class Cpu final : public Device {
 public:
  const Description& description() const override { return description_; }
  DeviceMemory* memory() override { return nullptr; }
  std::unique_ptr<ir::Executable> Compile(const ir::ComputationPtr& computation,
                                          const ir::CompileOptions& options) override {
    return cpu::Compile(computation, options);
  }

 private:
  Description description_ = {
      .type = "CPU", .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), .dtypes = ir::kMovable};
};

const FoundDevices& Open(std::string_view module) {
  auto* found = new FoundDevices;
  try {
    MILLRACE_FROM_MODULE(module, millrace_open_devices)(found->devices);
  } catch (...) {
    *found = {.reason = CurrentError().message()};
  }
  return *found;
}

}  // namespace

Device& TheCpu() {
  static Cpu* const kCpu = new Cpu;
  return *kCpu;
}

const FoundDevices& DevicesOfType(std::string_view type) {
  if (type == "GPU") {
    static const FoundDevices& cuda = Open("cuda");
    return cuda;
  }
  if (type == "SYCL") {
    static const FoundDevices& sycl = Open("sycl");
    return sycl;
  }
  static const auto* const kNone = new FoundDevices{.reason = "the device types are CPU, GPU and SYCL"};
  return *kNone;
}

bool MayHaveAccelerator(std::string_view type) {
  static const bool kHasCuda = HasModule("cuda");
  // Every GPU that SYCL can drive has a render node.
  static const bool kHasSycl = access("/dev/dri/renderD128", R_OK | W_OK) == 0 && HasModule("sycl");
  return type == "GPU" ? kHasCuda : type == "SYCL" && kHasSycl;
}

bool CanRun(const Device& device, const ir::Computation& computation) {
  const auto can_run = [&](const std::unique_ptr<ir::Instruction>& x) {
    const std::vector<ir::ComputationPtr>& callees = x->attributes.callees;
    return (x->type.dtype == DType::kInvalid || device.description().dtypes.Has(x->type.dtype)) &&
           std::all_of(callees.begin(), callees.end(), [&](const auto& f) { return CanRun(device, *f); });
  };
  return std::all_of(computation.instructions().begin(), computation.instructions().end(), can_run);
}

}  // namespace millrace

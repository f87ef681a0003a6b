#include "devices/discovery.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "base/threads.h"
#include "cpu/compile.h"

namespace millrace {
namespace {

class Cpu final : public Device {
 public:
  const Description& description() const override { return description_; }
  DeviceMemory* memory() override { return nullptr; }
  std::unique_ptr<ir::Executable> Compile(ir::ComputationPtr computation,
                                          const ir::CompileOptions& options) override {
    return cpu::Compile(std::move(computation), options);
  }

 private:
  Description description_ = {
      .type = "CPU", .memory_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), .dtypes = ir::kMovable};
};

// In the order of kModuleDeviceTypes.
std::array<std::atomic<const FoundDevices*>, kModuleDeviceTypes.size()> opened;

const FoundDevices& Open(std::string_view module, std::atomic<const FoundDevices*>& record) {
  auto* found = new FoundDevices;
  try {
    // Drivers start threads as they load.
    WithSignalsBlocked([&] { MILLRACE_FROM_MODULE(module, millrace_open_devices)(found->devices); });
  } catch (...) {
    *found = {.reason = CurrentError().message()};
  }
  record = found;
  return *found;
}

}  // namespace

Device& TheCpu() {
  static Cpu* const kCpu = new Cpu;
  return *kCpu;
}

const FoundDevices& DevicesOfType(std::string_view type) {
  if (type == "GPU") {
    static const FoundDevices& cuda = Open("cuda", opened[0]);
    return cuda;
  }
  if (type == "SYCL") {
    static const FoundDevices& sycl = Open("sycl", opened[1]);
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

void SynchronizeDevices() {
  for (const std::atomic<const FoundDevices*>& each : opened) {
    const FoundDevices* found = each.load();
    for (size_t i = 0; found != nullptr && i < found->devices.size(); ++i) found->devices[i]->Synchronize();
  }
}

bool CanRun(const Device& device, const ir::Instruction& instruction) {
  const auto is_held = [&](const ir::Instruction* x) {
    return x->type.dtype == DType::kInvalid || device.description().dtypes.Has(x->type.dtype);
  };
  const auto can_run = [&](const ir::ComputationPtr& callee) { return CanRun(device, *callee); };
  return instruction.opcode == ir::Opcode::kConstant ||
         (is_held(&instruction) && std::ranges::all_of(instruction.operands, is_held) &&
          std::ranges::all_of(instruction.attributes.callees, can_run));
}

bool CanRun(const Device& device, const ir::Computation& computation) {
  const auto is_held = [&](const ir::Instruction* x) {
    return device.description().dtypes.Has(x->type.dtype);
  };
  return std::ranges::all_of(computation.instructions(), [&](const auto& x) { return CanRun(device, *x); }) &&
         std::ranges::all_of(computation.results(), is_held);
}

}  // namespace millrace

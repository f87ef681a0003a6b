#include "gpu/gpu_device.h"

#include "gpu/compile.h"
#include "gpu/dialect.h"

namespace millrace::gpu {
namespace {

class GpuDevice final : public Device {
 public:
  explicit GpuDevice(std::unique_ptr<Driver> driver) : driver_(std::move(driver)), target_(*driver_) {}

  const Description& description() const override { return driver_->description(); }
  DeviceMemory* memory() override { return &target_.memory; }
  std::unique_ptr<ir::Executable> Compile(ir::ComputationPtr computation,
                                          const ir::CompileOptions& options) override {
    return gpu::Compile(target_, std::move(computation), options);
  }
  void Synchronize() override { driver_->Synchronize(); }

 private:
  std::unique_ptr<Driver> driver_;
  Target target_;
};

}  // namespace

Device& MakeDevice(std::unique_ptr<Driver> driver) {
  const Driver::Limits& limits = driver->limits();
  if (limits.threads_per_block < kBlockThreads || limits.shared_bytes_per_block < kSharedBytes) {
    Fail(Code::kUnavailable, "{} has blocks of {} threads and {} shared bytes, but kernels need {} and {}",
         driver->description().model, limits.threads_per_block, limits.shared_bytes_per_block, kBlockThreads,
         kSharedBytes);
  }
  return *new GpuDevice(std::move(driver));
}

}  // namespace millrace::gpu

#include "gpu/cuda/cuda_driver.h"
#include "gpu/gpu_device.h"

void millrace_open_devices(std::vector<millrace::Device*>& devices) {
  for (std::unique_ptr<millrace::gpu::Driver>& driver : millrace::gpu::cuda::OpenDrivers())
    devices.push_back(&millrace::gpu::MakeDevice(std::move(driver)));
}

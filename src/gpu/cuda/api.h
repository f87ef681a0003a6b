#pragma once

#include <cuda.h>

#include <cstddef>

#include "base/error.h"
#include "gpu/cuda/libraries.h"

namespace millrace::gpu::cuda {

// libcuda, which comes with the driver. Throws UNAVAILABLE.
const SharedLibrary& DriverLibrary();

// RESOURCE_EXHAUSTED where the device is full, and otherwise INTERNAL.
[[noreturn]] void FailOn(CUresult status, const char* call);

inline void Check(CUresult status, const char* call) {
  if (status != CUDA_SUCCESS) [[unlikely]] {
    FailOn(status, call);
  }
}

inline CUdeviceptr AddressOf(const std::byte* block) { return reinterpret_cast<CUdeviceptr>(block); }

// For clean-up, which may come after the driver has shut down, or in a forked child.
template <typename Body>
void IgnoringErrors(const Body& body) noexcept {
  try {
    body();
  } catch (...) {
    // There is nobody to tell, and a fault of the device's shows again in the next call.
  }
}

}  // namespace millrace::gpu::cuda

// Calls a function of the driver API. The first gives its status, and the second throws it.
#define MILLRACE_TRY_CUDA(function, ...) MILLRACE_CUDA_FIND(DriverLibrary(), function)(__VA_ARGS__)
#define MILLRACE_CUDA(function, ...) Check(MILLRACE_TRY_CUDA(function, __VA_ARGS__), #function)

#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <optional>

#include "gpu/cuda/api.h"
#include "gpu/cuda/cuda_driver.h"
#include "gpu/runtime/memory_pool.h"

namespace millrace::gpu::cuda {

inline Driver& TheDriver() {
  static Driver* const kDriver = OpenDrivers()[0].release();
  return *kDriver;
}

inline MemoryPool* ThePool() {
  static auto* const kPool = new MemoryPool(TheDriver());
  return kPool;
}

// How often the mock's function has been called. None on a real GPU.
inline std::optional<int> MockCalls(const char* function) {
  void* count = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "mock_cuda_calls");
  if (count == nullptr) return std::nullopt;
  return reinterpret_cast<int (*)(const char*)>(count)(function);
}

}  // namespace millrace::gpu::cuda

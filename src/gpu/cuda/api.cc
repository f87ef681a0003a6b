#include "gpu/cuda/api.h"

namespace millrace::gpu::cuda {

const SharedLibrary& DriverLibrary() try {
  static const auto* const kLibrary = new SharedLibrary("libcuda.so.1");
  return *kLibrary;
} catch (const Error& error) {
  throw error.Within("NVIDIA's driver is not installed");
}

void FailOn(CUresult status, const char* call) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  if (MILLRACE_TRY_CUDA(cuGetErrorName, status, &name) != CUDA_SUCCESS) name = "an unknown error";
  if (MILLRACE_TRY_CUDA(cuGetErrorString, status, &meaning) != CUDA_SUCCESS) meaning = "no description";
  Fail(status == CUDA_ERROR_OUT_OF_MEMORY ? Code::kResourceExhausted : Code::kInternal, "{} gave {} ({}): {}",
       call, name, static_cast<int>(status), meaning);
}

}  // namespace millrace::gpu::cuda

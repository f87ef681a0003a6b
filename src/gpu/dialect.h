#pragma once

#include <string_view>

namespace millrace::gpu {

// All that differs between CUDA and SYCL in a kernel's source.
struct Dialect {
  // Starts every compilation, and includes no header.
  std::string_view prelude;
};

const Dialect& CudaDialect();
const Dialect& SyclDialect();

}  // namespace millrace::gpu

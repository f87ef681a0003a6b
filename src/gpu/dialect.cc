#include "gpu/dialect.h"

namespace millrace::gpu {

const Dialect& CudaDialect() {
  static constexpr Dialect kCuda = {R"(#define KERNEL(threads) extern "C" __global__ __launch_bounds__(threads) void
#define DEVICE static __device__ __forceinline__
#define SHARED(T, name, count) __shared__ __align__(16) T name[count]
#define THREAD threadIdx.x
#define BLOCK blockIdx.x
#define BARRIER() __syncthreads()
)"};
  return kCuda;
}

}  // namespace millrace::gpu

#include "gpu/dialect.h"

namespace millrace::gpu {

const Dialect& CudaDialect() {
  static constexpr Dialect kCuda = {R"cuda(
#define KERNEL(threads) extern "C" __global__ void __launch_bounds__(threads)
#define WARP_KERNEL KERNEL
#define DEVICE static __device__ __forceinline__
#define SHARED(T, name, count) __shared__ __align__(16) T name[count]
#define BLOCK blockIdx.x
#define THREAD threadIdx.x
#define BARRIER() __syncthreads()
#define SHUFFLE(word, mask) __shfl_xor_sync(0xffffffffu, word, mask)
#define PRAGMA(text) _Pragma(#text)
#define UNROLL(count) PRAGMA(unroll count)
#define MATH(name) name
#define ATOMIC_MIN atomicMin
#define POPCOUNT __popcll
#define LEADING_ZEROS __clzll
DEVICE float FromHalf(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}
DEVICE unsigned short ToHalf(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
)cuda"};
  return kCuda;
}

// These are the SPIR-V builtins under <sycl/sycl.hpp>, which would add seconds to every compilation.
const Dialect& SyclDialect() {
  static constexpr Dialect kSycl = {R"sycl(
#define EXTERNAL __attribute__((sycl_device))
typedef unsigned long Triple __attribute__((ext_vector_type(3)));
extern "C" const Triple __spirv_BuiltInWorkgroupId, __spirv_BuiltInLocalInvocationId;
extern "C" EXTERNAL __attribute__((opencl_local)) unsigned char*
__sycl_allocateLocalMemory(unsigned long bytes, unsigned long alignment);
template <class T> EXTERNAL __attribute__((convergent)) T __spirv_SubgroupShuffleXorINTEL(T, unsigned);
#define FREE_FUNCTION __sycl_detail__::add_ir_attributes_function("sycl-nd-range-kernel", 1)
#define KERNEL(threads) extern "C" EXTERNAL [[FREE_FUNCTION]] void
#define WARP_KERNEL(threads) extern "C" EXTERNAL [[FREE_FUNCTION, sycl::reqd_sub_group_size(32)]] void
#define DEVICE static inline __attribute__((always_inline))
#define SHARED(T, name, count) T* const name = (T*)__sycl_allocateLocalMemory(sizeof(T) * (count), 16)
#define BLOCK ((unsigned)__spirv_BuiltInWorkgroupId.x)
#define THREAD ((unsigned)__spirv_BuiltInLocalInvocationId.x)
// The scope is the work-group, and the order is sequential for its memory.
#define BARRIER() __spirv_ControlBarrier(2, 2, 0x110)
#define SHUFFLE __spirv_SubgroupShuffleXorINTEL
#define UNROLL(count)
#define MATH(name) __spirv_ocl_##name
// The scope is the device, and the order is relaxed.
#define ATOMIC_MIN(place, x) \
  __spirv_AtomicUMin((__attribute__((opencl_global)) unsigned long*)(place), 1, 0, (unsigned long)(x))
#define POPCOUNT(x) __spirv_ocl_popcount((unsigned long)(x))
#define LEADING_ZEROS(x) __spirv_ocl_clz((unsigned long)(x))
DEVICE float FromHalf(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
DEVICE unsigned short ToHalf(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }
)sycl"};
  return kSycl;
}

}  // namespace millrace::gpu

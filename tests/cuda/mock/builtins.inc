// What CUDA C++ has without any header, for the host's compiler.

#include <math.h>

// As in grid.h.
struct MockHost {
  unsigned thread, block, threads, blocks;
  void (*barrier)();
  unsigned long (*shuffle)(unsigned long value, unsigned lane);
} mock_host;

struct MockIndex { unsigned x; };
#define threadIdx (MockIndex{mock_host.thread})
#define blockIdx (MockIndex{mock_host.block})
#define blockDim (MockIndex{mock_host.threads})
#define gridDim (MockIndex{mock_host.blocks})

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() mock_host.barrier()

template <class T>
T __shfl_xor_sync(unsigned, T value, int mask) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  unsigned long word = 0;
  __builtin_memcpy(&word, &value, sizeof(T));
  word = mock_host.shuffle(word, (mock_host.thread ^ mask) % 32);
  __builtin_memcpy(&value, &word, sizeof(T));
  return value;
}

inline unsigned long long atomicMin(unsigned long long* place, unsigned long long value) {
  const unsigned long long old = *place;
  *place = value < old ? value : old;
  return old;
}

inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline float rsqrt(float x) { return 1 / sqrt(double(x)); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

// In the place of the PTX that converts half floats.
inline float MockConvert(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
inline unsigned short MockConvert(float x) { return __builtin_bit_cast(unsigned short, _Float16(x)); }

#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

namespace millrace::cpu {

// The instruction sets that kernels are compiled for, best first. kPortable is the compiler's baseline: one
// lane on x86, and NEON on Arm.
enum class Target { kAvx512, kAvx2, kSse4, kPortable };

// "avx512", "avx2", "sse4" or "portable".
std::string_view TargetName(Target target);

// Those that this machine can run, best first.
std::vector<Target> RunnableTargets();

// The best runnable target that is no better than the one MILLRACE_CPU_TARGET names. Kernels ask when they
// are prepared, and keep the answer. Throws INVALID_ARGUMENT if the variable holds no target's name.
Target CurrentTarget();

// For tests: the target of the objects that are built from now on. It must be runnable.
void SelectTarget(Target target);

// Bytes of data cache that one core has to itself.
struct CacheSizes {
  int64_t level1;
  int64_t level2;
};
const CacheSizes& Caches();

template <typename Pointer>
Pointer PickForTarget(Pointer portable, std::type_identity_t<Pointer> sse4,
                      std::type_identity_t<Pointer> avx2, std::type_identity_t<Pointer> avx512) {
  const Pointer choices[] = {avx512, avx2, sse4, portable};
  const Pointer chosen = choices[static_cast<int>(CurrentTarget())];
  return chosen != nullptr ? chosen : portable;
}

}  // namespace millrace::cpu

// The address of the current target's copy of a function in millrace::cpu::HWY_NAMESPACE. Use it under
// `#if HWY_ONCE`, in place of HWY_EXPORT and HWY_DYNAMIC_DISPATCH, which need Highway's shared library.
#define MILLRACE_FOR_TARGET(name)                                                                          \
  ::millrace::cpu::PickForTarget(&HWY_STATIC_DISPATCH(name), HWY_CHOOSE_SSE4(name), HWY_CHOOSE_AVX2(name), \
                                 HWY_CHOOSE_AVX3(name))

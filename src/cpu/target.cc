#include "cpu/target.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "base/error.h"

namespace millrace::cpu {
namespace {

constexpr Target kTargets[] = {Target::kAvx512, Target::kAvx2, Target::kSse4, Target::kPortable};

Target BestRunnable() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("sse4.2")) return Target::kPortable;
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return Target::kSse4;
  }
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return avx512 ? Target::kAvx512 : Target::kAvx2;
#else
  return Target::kPortable;
#endif
}

Target DefaultTarget() {
  const char* name = std::getenv("MILLRACE_CPU_TARGET");
  if (name == nullptr || *name == '\0') return BestRunnable();
  for (const Target target : kTargets) {
    if (TargetName(target) == name) return std::max(target, BestRunnable());
  }
  Fail(Code::kInvalidArgument, "MILLRACE_CPU_TARGET is '{}'; expected avx512, avx2, sse4 or portable", name);
}

std::atomic<Target>& Selected() {
  static std::atomic<Target> selected(DefaultTarget());
  return selected;
}

int64_t CacheSize(int name, int64_t least, int64_t most) {
  return std::clamp<int64_t>(sysconf(name), least, most);
}

}  // namespace

std::string_view TargetName(Target target) {
  constexpr std::string_view kNames[] = {"avx512", "avx2", "sse4", "portable"};
  return kNames[static_cast<int>(target)];
}

std::vector<Target> RunnableTargets() {
  return {kTargets + static_cast<int>(BestRunnable()), std::end(kTargets)};
}

Target CurrentTarget() { return Selected().load(std::memory_order_relaxed); }

void SelectTarget(Target target) {
  Require(target >= BestRunnable(), "this machine cannot run {}", TargetName(target));
  Selected().store(target, std::memory_order_relaxed);
}

const CacheSizes& Caches() {
  // Virtual machines may report nothing, or the sum over all cores.
  static const CacheSizes sizes = {CacheSize(_SC_LEVEL1_DCACHE_SIZE, 32 << 10, 128 << 10),
                                   CacheSize(_SC_LEVEL2_CACHE_SIZE, 256 << 10, 2 << 20)};
  return sizes;
}

}  // namespace millrace::cpu

#include "fma_peak.h"

#include "cpu/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fma_peak.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/linear/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {

double Fmas(int64_t rounds) {
  constexpr int kChains = 12;
  volatile float opaque = 0.5F;
  const Vector<float> half = hn::Set(Tag<float>(), opaque);
  Vector<float> chains[kChains];
  MILLRACE_UNROLL for (Vector<float>& chain : chains) chain = hn::Set(Tag<float>(), opaque);
  for (int64_t round = 0; round < rounds; ++round) {
    MILLRACE_UNROLL for (Vector<float>& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  MILLRACE_UNROLL for (const Vector<float>& chain : chains) opaque = hn::GetLane(chain);
  return static_cast<double>(2 * rounds * kChains * kLanes<float>);
}

}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
double millrace::cpu::RunFmas(int64_t rounds) { return MILLRACE_FOR_TARGET(Fmas)(rounds); }
#endif

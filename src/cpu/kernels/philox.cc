#include "cpu/kernels/philox.h"

#include "cpu/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/philox.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET != HWY_SCALAR
constexpr int kRounds = 10;
constexpr uint32_t kFactors[] = {0xD2511F53, 0xCD9E8D57};
constexpr uint32_t kKeySteps[] = {0x9E3779B9, 0xBB67AE85};

// One block in each 64-bit lane. Only the low halves of the lanes have meaning.
template <class D>
struct Blocks {
  hn::Vec<D> a, b, c, d;

  HWY_INLINE void Round(hn::Vec<D> key0, hn::Vec<D> key1) {
    const hn::Repartition<uint32_t, D> words;
    const auto first = hn::MulEven(hn::BitCast(words, a), hn::Set(words, kFactors[0]));
    const auto second = hn::MulEven(hn::BitCast(words, c), hn::Set(words, kFactors[1]));
    *this = {hn::Xor(hn::ShiftRight<32>(second), hn::Xor(b, key0)), second,
             hn::Xor(hn::ShiftRight<32>(first), hn::Xor(d, key1)), first};
  }
  HWY_INLINE void Store(ir::PhiloxWords* out) const {
    const auto low = hn::Set(D(), UINT32_MAX);
    hn::StoreInterleaved2(hn::Or(hn::And(a, low), hn::ShiftLeft<32>(b)),
                          hn::Or(hn::And(c, low), hn::ShiftLeft<32>(d)), D(),
                          reinterpret_cast<uint64_t*>(out));
  }
};
#endif

void FillRows(ir::PhiloxWords* out, ir::PhiloxKey key, ir::PhiloxWords counter, int64_t row, int64_t last) {
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<uint64_t> d;
  const int64_t lanes = hn::Lanes(d);
  const uint64_t low = uint64_t{counter[1]} << 32 | counter[0];
  const bool carries = low + last < low;
  // Two sets of blocks at once hide the latency of the multiplications.
  for (; !carries && row + 2 * lanes <= last; row += 2 * lanes) {
    const auto near = hn::Set(d, low + row) + hn::Iota(d, 0);
    const auto far = near + hn::Set(d, lanes);
    Blocks<decltype(d)> first = {near, hn::ShiftRight<32>(near), hn::Set(d, counter[2]),
                                 hn::Set(d, counter[3])};
    Blocks<decltype(d)> second = {far, hn::ShiftRight<32>(far), first.c, first.d};
    auto key0 = hn::Set(d, key[0]);
    auto key1 = hn::Set(d, key[1]);
    for (int round = 0; round < kRounds; ++round) {
      first.Round(key0, key1);
      second.Round(key0, key1);
      key0 += hn::Set(d, kKeySteps[0]);
      key1 += hn::Set(d, kKeySteps[1]);
    }
    first.Store(out + row);
    second.Store(out + row + lanes);
  }
#endif
  for (; row < last; ++row) out[row] = ir::PhiloxBlock(key, counter, row);
}

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

PhiloxRows PhiloxForTarget() { return MILLRACE_FOR_TARGET(FillRows); }

}  // namespace millrace::cpu
#endif

#include "cpu/kernels/fft_passes.h"

#include <algorithm>

#include "cpu/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/fft_passes.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// One vector of the butterflies of one group.
template <class D>
struct Butterfly {
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  struct Complex {
    V re;
    V im;
  };

  const FftPass<T>& pass;
  Split<T> from;
  Split<T> to;
  int64_t group;

  static HWY_INLINE Complex Sum(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  static HWY_INLINE Complex Difference(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }

  static HWY_INLINE Complex Product(Complex a, Complex b) {
    return {hn::MulSub(a.re, b.re, a.im * b.im), hn::MulAdd(a.re, b.im, a.im * b.re)};
  }

  HWY_INLINE Complex Load(int r) const {
    const int64_t at = r * pass.groups * pass.inner;
    return {hn::LoadU(D(), from.re + at), hn::LoadU(D(), from.im + at)};
  }
  HWY_INLINE Complex Root(int64_t j) const {
    return {hn::Set(D(), pass.roots.re[j * pass.root_stride]),
            hn::Set(D(), pass.roots.im[j * pass.root_stride])};
  }
  HWY_INLINE void Store(int k, Complex z) const {
    if (k > 0 && group > 0) {
      z = Product(z, Root(k * group));
    }
    hn::StoreU(z.re, D(), to.re + k * pass.inner);
    hn::StoreU(z.im, D(), to.im + k * pass.inner);
  }
  // a + i b as output j, and a - i b as output k.
  HWY_INLINE void StorePair(int j, int k, Complex a, Complex b) const {
    Store(j, {a.re - b.im, a.im + b.re});
    Store(k, {a.re + b.im, a.im - b.re});
  }

  HWY_INLINE void Two() const {
    const Complex a = Load(0), b = Load(1);
    Store(0, Sum(a, b));
    Store(1, Difference(a, b));
  }
  HWY_INLINE void Four() const {
    const Complex a = Load(0), b = Load(1), c = Load(2), d = Load(3);
    Store(0, Sum(Sum(a, c), Sum(b, d)));
    Store(2, Difference(Sum(a, c), Sum(b, d)));
    StorePair(3, 1, Difference(a, c), Difference(b, d));
  }
  // The same for an inner axis of 1, with neighbouring groups in the lanes.
  HWY_INLINE void FourAcrossGroups() const {
    const Complex a = Load(0), b = Load(1), c = Load(2), d = Load(3);
    const Complex even = Difference(a, c), odd = Difference(b, d);
    Complex once, twice, thrice;
    V unused, also_unused;
    once = {hn::LoadU(D(), pass.roots.re + group), hn::LoadU(D(), pass.roots.im + group)};
    hn::LoadInterleaved2(D(), pass.roots.re + 2 * group, twice.re, unused);
    hn::LoadInterleaved2(D(), pass.roots.im + 2 * group, twice.im, unused);
    hn::LoadInterleaved3(D(), pass.roots.re + 3 * group, thrice.re, unused, also_unused);
    hn::LoadInterleaved3(D(), pass.roots.im + 3 * group, thrice.im, unused, also_unused);
    const Complex z[] = {Sum(Sum(a, c), Sum(b, d)), Product({even.re + odd.im, even.im - odd.re}, once),
                         Product(Difference(Sum(a, c), Sum(b, d)), twice),
                         Product({even.re - odd.im, even.im + odd.re}, thrice)};
    hn::StoreInterleaved4(z[0].re, z[1].re, z[2].re, z[3].re, D(), to.re);
    hn::StoreInterleaved4(z[0].im, z[1].im, z[2].im, z[3].im, D(), to.im);
  }

  // Inputs r and radix - r share a cosine and have opposite sines, which halves the products twice over.
  HWY_INLINE void Odd(int radix) const {
    Complex sums[kLargestRadix / 2 + 1];
    Complex differences[kLargestRadix / 2 + 1];
    const Complex first = Load(0);
    Complex total = first;
#pragma GCC unroll 2
    for (int r = 1; r <= radix / 2; ++r) {
      sums[r] = Sum(Load(r), Load(radix - r));
      differences[r] = Difference(Load(r), Load(radix - r));
      total = Sum(total, sums[r]);
    }
    Store(0, total);
#pragma GCC unroll 2
    for (int k = 1; k <= radix / 2; ++k) {
      Complex even = first;
      Complex odd = {hn::Zero(D()), hn::Zero(D())};
#pragma GCC unroll 2
      for (int r = 1, turn = k; r <= radix / 2; ++r, turn += turn + k < radix ? k : k - radix) {
        const Complex w = Root(turn * pass.groups);
        even = {hn::MulAdd(sums[r].re, w.re, even.re), hn::MulAdd(sums[r].im, w.re, even.im)};
        odd = {hn::MulAdd(differences[r].re, w.im, odd.re), hn::MulAdd(differences[r].im, w.im, odd.im)};
      }
      StorePair(k, radix - k, even, odd);
    }
  }
};

// kRadix is 0 for any odd one. The last vector of the inner axis overlaps the one before it.
template <int kRadix, class D, typename T>
void RunGroups(const FftPass<T> pass, Split<T> from, Split<T> to) {
  const int64_t lanes = hn::Lanes(D());
  for (int64_t group = pass.first_group; group < pass.last_group; ++group) {
    for (int64_t lane = 0; lane < pass.width; lane += lanes) {
      const int64_t in = group * pass.inner + std::min(lane, pass.width - lanes);
      const int64_t out = in + group * (pass.radix - 1) * pass.inner;
      const Butterfly<D> butterfly = {pass, {from.re + in, from.im + in}, {to.re + out, to.im + out}, group};
      if constexpr (kRadix == 2) butterfly.Two();
      if constexpr (kRadix == 4) butterfly.Four();
      if constexpr (kRadix == 5) butterfly.Odd(kRadix);
      if constexpr (kRadix == 3) butterfly.Odd(kRadix);
      if constexpr (kRadix == 0) butterfly.Odd(pass.radix);
    }
  }
}

template <class D, typename T>
bool TryPass(const FftPass<T>& pass, Split<T> from, Split<T> to) {
  if (pass.width < hn::Lanes(D())) return false;
  (pass.radix == 4   ? RunGroups<4, D, T>
   : pass.radix == 2 ? RunGroups<2, D, T>
   : pass.radix == 3 ? RunGroups<3, D, T>
   : pass.radix == 5 ? RunGroups<5, D, T>
                     : RunGroups<0, D, T>)(pass, from, to);
  return true;
}

// The first pass of a single row has no inner axis to fill a vector.
template <class D, typename T>
bool TryFirstPass(const FftPass<T> pass, Split<T> from, Split<T> to) {
  const int64_t lanes = hn::Lanes(D());
  if (pass.inner != 1 || pass.radix != 4 || lanes == 1 || pass.last_group - pass.first_group < lanes)
    return false;
  for (int64_t next = pass.first_group; next < pass.last_group; next += lanes) {
    const int64_t group = std::min(next, pass.last_group - lanes);
    Butterfly<D>{pass, {from.re + group, from.im + group}, {to.re + 4 * group, to.im + 4 * group}, group}
        .FourAcrossGroups();
  }
  return true;
}

template <typename T>
void RunPass(const FftPass<T>& pass, Split<T> from, Split<T> to) {
  if (TryFirstPass<hn::ScalableTag<T>>(pass, from, to)) return;
  if (TryPass<hn::ScalableTag<T>>(pass, from, to) || TryPass<hn::CappedTag<T, 8>>(pass, from, to) ||
      TryPass<hn::CappedTag<T, 4>>(pass, from, to))
    return;
  TryPass<hn::CappedTag<T, 1>>(pass, from, to);
}

template <class D, typename T>
HWY_INLINE void Scale(D d, Split<T> z, int64_t at, hn::Vec<D> re, hn::Vec<D> im) {
  const auto a = hn::LoadU(d, z.re + at), b = hn::LoadU(d, z.im + at);
  hn::StoreU(hn::MulSub(a, re, b * im), d, z.re + at);
  hn::StoreU(hn::MulAdd(a, im, b * re), d, z.im + at);
}

// From `at` on, in whole vectors. Returns the position that it reached.
template <class D, typename T>
HWY_INLINE int64_t ScaleRun(D d, Split<T> z, T re, T im, int64_t at, int64_t end) {
  for (const int64_t lanes = hn::Lanes(d); at + lanes <= end; at += lanes)
    Scale(d, z, at, hn::Set(d, re), hn::Set(d, im));
  return at;
}

template <typename T>
void ScaleRows(Split<T> z, Split<const T> factors, int64_t count, int64_t batch) {
  const hn::ScalableTag<T> d;
  int64_t j = 0;
  for (const int64_t lanes = hn::Lanes(d); batch == 1 && j + lanes <= count; j += lanes)
    Scale(d, z, j, hn::LoadU(d, factors.re + j), hn::LoadU(d, factors.im + j));
  for (; j < count; ++j) {
    const int64_t end = (j + 1) * batch;
    const int64_t done = ScaleRun(hn::CappedTag<T, 4>(), z, factors.re[j], factors.im[j], j * batch, end);
    ScaleRun(hn::CappedTag<T, 1>(), z, factors.re[j], factors.im[j], done, end);
  }
}

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

template <typename T>
FftPassFunction<T> FftPassFor() {
  return MILLRACE_FOR_TARGET(RunPass<T>);
}
template FftPassFunction<float> FftPassFor<float>();
template FftPassFunction<double> FftPassFor<double>();

template <typename T>
FftScaleFunction<T> FftScaleFor() {
  return MILLRACE_FOR_TARGET(ScaleRows<T>);
}
template FftScaleFunction<float> FftScaleFor<float>();
template FftScaleFunction<double> FftScaleFor<double>();

}  // namespace millrace::cpu
#endif

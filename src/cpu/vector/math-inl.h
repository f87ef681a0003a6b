// Elementary functions on vectors, within a few units in the last place, and with the C library's answers for
// NaN, infinities and zeros. They assume that subnormals are flushed. No lane's result depends on another's.
// The float32 coefficients are minimax fits of the relative error, whose size is given beside each.

#if defined(MILLRACE_CPU_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MILLRACE_CPU_VECTOR_MATH_INL_H
#undef MILLRACE_CPU_VECTOR_MATH_INL_H
#else
#define MILLRACE_CPU_VECTOR_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <limits>
#include <numbers>

#include "cpu/vector/bundles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE::math {

template <class V>
using Lane = hn::TFromD<TagOf<V>>;
template <class V>
using Bits = hn::RebindToUnsigned<TagOf<V>>;
template <class V>
inline constexpr bool kIsSingle = sizeof(Lane<V>) == 4;
template <class V>
inline constexpr int kFractionBits = std::numeric_limits<Lane<V>>::digits - 1;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// These keep a NaN in x. x86's own instructions give their second operand when the two are unordered.
template <class V>
HWY_INLINE V AtLeast(V x, V bound) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128) return math::Max(bound, x);
  return math::IfThenElse(math::Lt(x, bound), bound, x);
}
template <class V>
HWY_INLINE V AtMost(V x, V bound) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128) return math::Min(bound, x);
  return math::IfThenElse(math::Gt(x, bound), bound, x);
}
template <class V>
HWY_INLINE V Clamp(V x, double low, double high) {
  return AtMost(AtLeast(x, Splat<V>(low)), Splat<V>(high));
}

// The coefficients ascend from the constant term.
template <class V, typename... Rest>
HWY_INLINE V Polynomial(V x, double first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return Splat<V>(first);
  } else {
    return math::MulAdd(Polynomial(x, rest...), x, Splat<V>(first));
  }
}

// For a whole n: 0 just below the least exponent, and infinity just above the greatest.
template <class V>
HWY_INLINE V PowerOfTwo(V n) {
  const V biased = n + Splat<V>(kIsSingle<V> ? 0x1p23 + 127 : 0x1p52 + 1023);
  return math::BitCast(TagOf<V>(), math::ShiftLeft<kFractionBits<V>>(math::BitCast(Bits<V>(), biased)));
}

// ln 2 in two parts. The first is short enough that its product with any exponent is exact.
template <class V>
inline constexpr double kLn2High = kIsSingle<V> ? 0x1.62ep-1 : 0x1.62e42feep-1;
template <class V>
inline constexpr double kLn2Low = kIsSingle<V> ? std::numbers::ln2 - 0x1.62ep-1 : 0x1.a39ef35793c76p-33;

template <class V>
HWY_INLINE V LessMultipleOfLn2(V x, V n) {
  return math::NegMulAdd(n, Splat<V>(kLn2Low<V>), math::NegMulAdd(n, Splat<V>(kLn2High<V>), x));
}

// exp(r) - 1 for |r| <= ln 2 / 2. For float64 it is Taylor's series.
template <class V>
HWY_INLINE V SmallExpm1(V r) {
  if constexpr (kIsSingle<V>) {  // 1.3e-8
    return math::MulAdd(
        r * r, Polynomial(r, 0.49999997, 0.166665435, 0.0416672006, 0.00836653821, 0.00138825178), r);
  } else {
    return math::MulAdd(r * r,
                        Polynomial(r, 1 / 2., 1 / 6., 1 / 24., 1 / 120., 1 / 720., 1 / 5040., 1 / 40320.,
                                   1 / 362880., 1 / 3628800., 1 / 39916800., 1 / 479001600., 1 / 6227020800.),
                        r);
  }
}

// For r in [0, ln 2]. As the result lies in [1, 2], the power of two beside it alone decides overflow and
// underflow.
template <class V>
HWY_INLINE V ReducedExp(V r) {  // 2e-9
  return Polynomial(r, 1, 0.999999821, 0.500005841, 0.166610092, 0.0419151075, 0.00779210124, 0.0019488642);
}

template <class V>
HWY_INLINE V Exp(V x) {
  if constexpr (kIsSingle<V>) {
    x = Clamp(x, -88, 89);
    const V n = math::Floor(x * Splat<V>(std::numbers::log2e));
    return PowerOfTwo(n) * ReducedExp(LessMultipleOfLn2(x, n));
  } else {
    x = Clamp(x, -710, 710);
    const V n = math::Round(x * Splat<V>(std::numbers::log2e));
    const V half = math::Floor(n * Splat<V>(0.5));
    return (SmallExpm1(LessMultipleOfLn2(x, n)) + Splat<V>(1)) * PowerOfTwo(half) * PowerOfTwo(n - half);
  }
}

template <class V>
HWY_INLINE V Expm1(V x) {
  const V bounded = Clamp(x, -40, kIsSingle<V> ? 89 : 710);
  const V n = math::Round(bounded * Splat<V>(std::numbers::log2e));
  // Halved, since 2^n may overflow where the result does not.
  const V scale = PowerOfTwo(n - Splat<V>(1));
  const V half = math::MulAdd(scale, SmallExpm1(LessMultipleOfLn2(bounded, n)), scale - Splat<V>(0.5));
  return math::IfThenElse(math::Lt(math::Abs(x), Splat<V>(0x1p-60)), x, half + half);
}

template <class V>
HWY_INLINE V Logistic(V x) {
  if constexpr (kIsSingle<V>) {  // Exp(-x), with the sign and the added one folded into its products.
    x = Clamp(x, -89, 88);
    const V n = math::Floor(x * Splat<V>(-std::numbers::log2e));
    const V r = math::NegMulAdd(n, Splat<V>(kLn2Low<V>), math::NegMulSub(n, Splat<V>(kLn2High<V>), x));
    return Splat<V>(1) / math::MulAdd(PowerOfTwo(n), ReducedExp(r), Splat<V>(1));
  } else {
    return Splat<V>(1) / (Splat<V>(1) + Exp(math::Neg(x)));
  }
}

// (e^2x - 1) / (e^2x + 1), which is 1 to the last bit from x = 20 on.
template <class V>
HWY_INLINE V Tanh(V x) {
  const V size = AtMost(math::Abs(x), Splat<V>(20));
  const V n = math::Round(size * Splat<V>(2 * std::numbers::log2e));
  const V scale = PowerOfTwo(n);
  const V grown = math::MulAdd(scale, SmallExpm1(LessMultipleOfLn2(size + size, n)), scale - Splat<V>(1));
  return math::CopySignToAbs(grown / (grown + Splat<V>(2)), x);
}

// Returns the f and sets the n of x = 2^n (1 + f), with 1 + f between the roots of a half and of two.
template <class V>
HWY_INLINE V SplitExponent(V x, V& n) {
  const TagOf<V> d;
  const Bits<V> du;
  const auto root = math::BitCast(du, Splat<V>(std::numbers::sqrt2 / 2));
  const auto one = math::BitCast(du, Splat<V>(1));
  const auto biased = math::ShiftRight<kFractionBits<V>>(math::BitCast(du, x) + (one - root));
  n = math::Or(math::BitCast(d, biased), Splat<V>(kIsSingle<V> ? 0x1p23 : 0x1p52)) -
      Splat<V>(kIsSingle<V> ? 0x1p23 + 127 : 0x1p52 + 1023);
  return math::BitCast(d, math::BitCast(du, x) + one - math::ShiftLeft<kFractionBits<V>>(biased)) -
         Splat<V>(1);
}

// For a positive, finite x.
template <class V>
HWY_INLINE V LogOfPositive(V x) {
  V n = x;  // Given a value, since NEON cannot compile the default constructor of a bundle.
  const V f = SplitExponent(x, n);
  V small = n * Splat<V>(kLn2Low<V>);
  if constexpr (kIsSingle<V>) {  // 4e-9
    small = math::MulAdd(f * f,
                         Polynomial(f, -0.499999881, 0.333333254, -0.250015825, 0.200019747, -0.166090816,
                                    0.141818136, -0.132429853, 0.129044995, -0.0762186348),
                         small);
  } else {  // log(1 + f) = 2 atanh(s) = f - s (f - 2 s^2 / 3 - 2 s^4 / 5 - ...)
    const V s = f / (f + Splat<V>(2));
    const V series = Polynomial(s * s, 2 / 3., 2 / 5., 2 / 7., 2 / 9., 2 / 11., 2 / 13., 2 / 15., 2 / 17.,
                                2 / 19., 2 / 21.);
    small = math::MulAdd(s, math::MulSub(s * s, series, f), small);
  }
  return math::MulAdd(n, Splat<V>(kLn2High<V>), f + small);
}

// `ordinary` where x is positive and finite, and elsewhere the logarithm of x.
template <class V>
HWY_INLINE V WithLogEdges(V x, V ordinary) {
  const V result = math::IfThenElse(math::Lt(x, Splat<V>(kInfinity)), ordinary, x);
  return math::IfThenElse(math::Eq(x, Splat<V>(0)), Splat<V>(-kInfinity),
                          math::IfThenElse(math::Lt(x, Splat<V>(0)), Splat<V>(NAN), result));
}

template <class V>
HWY_INLINE V Log(V x) {
  return WithLogEdges(x, LogOfPositive(x));
}

template <class V>
HWY_INLINE V Log1p(V x) {
  const V sum = x + Splat<V>(1);
  const V lost = x - (sum - Splat<V>(1));
  return math::IfThenElse(math::Eq(sum, Splat<V>(1)), x, WithLogEdges(sum, LogOfPositive(sum) + lost / sum));
}

// The rest are for float32 alone.

template <class V>
HWY_INLINE V Erf(V x) {  // 1.9e-8
  // From 3.92 on the result rounds to 1. The fit passes 1 there, and is safely above it at this bound.
  const V size = AtMost(math::Abs(x), Splat<V>(4.2));
  const V square = size * size;
  const V above = Polynomial(square, 1.12837911, 0.190406889, 0.0527487844, 0.00376563706, 0.000284883456,
                             2.05008769e-06);
  const V below =
      Polynomial(square, 1, 0.502076447, 0.114109293, 0.0149692567, 0.00116254087, 3.80917554e-05);
  return math::CopySignToAbs(AtMost(size * above / below, Splat<V>(1)), x);
}

template <class V>
HWY_INLINE V Erfc(V x) {  // 5e-9
  // From here on the result underflows.
  const V size = AtMost(math::Abs(x), Splat<V>(9.3));
  const V ratio = Polynomial(size, 1, 1.23132586, 0.724205136, 0.225699604, 0.032060422) /
                  Polynomial(size, 1, 2.35970545, 2.38683963, 1.31155896, 0.400072187, 0.0568247922);
  // The exponential would magnify the rounding of the square, so that is taken in two parts.
  const V head =
      HWY_NATIVE_FMA ? size : math::And(size, math::BitCast(TagOf<V>(), hn::Set(Bits<V>(), 0xfffff000)));
  const V square = head * head;
  const V rest = HWY_NATIVE_FMA ? math::MulSub(size, size, square) : (size - head) * (size + head);
  const V n = math::Floor(size * size * Splat<V>(-std::numbers::log2e));
  const V r =
      math::NegMulAdd(n, Splat<V>(kLn2Low<V>), math::NegMulSub(n, Splat<V>(kLn2High<V>), square)) - rest;
  const V tail = ratio * ReducedExp(r) * PowerOfTwo(n);
  return math::IfThenElse(math::Lt(x, Splat<V>(0)), Splat<V>(2) - tail, tail);
}

// Replaces the lanes of `results` that are not `ordinary` by the C library's answers.
template <class V, class Mask>
HWY_NOINLINE V WithRareLanes(Mask ordinary, V results, V a, V b, float (*function)(float, float)) {
  const hn::DFromV<V> d;
  float lanes[2][hn::MaxLanes(d)];
  hn::StoreU(a, d, lanes[0]);
  hn::StoreU(b, d, lanes[1]);
  for (size_t i = 0; i < hn::Lanes(d); ++i) lanes[0][i] = function(lanes[0][i], lanes[1][i]);
  return hn::IfThenElse(ordinary, results, hn::LoadU(d, lanes[0]));
}
inline float LibraryPow(float x, float y) { return std::pow(x, y); }
inline float LibraryAtan2(float y, float x) { return std::atan2(y, x); }

enum class Circular { kSin, kCos, kTan };

template <Circular kWhich>
float LibraryCircular(float x, float /*unused*/) {
  return kWhich == Circular::kSin ? std::sin(x) : kWhich == Circular::kCos ? std::cos(x) : std::tan(x);
}

template <Circular kWhich, class V>
HWY_INLINE V CircularOf(V x) {
  constexpr bool kCosine = kWhich == Circular::kCos;
  const hn::DFromV<V> d;
  const Bits<V> du;
  // Pi / 2 in pieces of 11 bits, whose products with a count of quarter turns below 2^13 are exact.
  const V size = hn::Abs(x);
  const auto ordinary = hn::Lt(size, Splat<V>(12800));
  const V turns = hn::Round(size * Splat<V>(2 / std::numbers::pi));
  V r = hn::NegMulAdd(turns, Splat<V>(0x1.92p0), size);
  r = hn::NegMulAdd(turns, Splat<V>(0x1.fb8p-12), r);
  r = hn::NegMulAdd(turns, Splat<V>(-0x1.5ep-23), r);
  r = hn::NegMulAdd(turns, Splat<V>(0x1.0b8p-34), r);
  r = hn::NegMulAdd(turns, Splat<V>(-0x1.cf72cep-45), r);
  const V square = r * r;
  const V sine = hn::MulAdd(r * square, Polynomial(square, -0.166666538, 0.00833213329, -0.000195114582), r);
  const V cosine = Polynomial(square, 1, -0.5, 0.0416666195, -0.00138866284, 2.43785998e-05);  // 4e-9, 7e-11
  const auto quadrant = hn::BitCast(du, turns + Splat<V>(0x1p23 + kCosine));
  const auto is_odd = hn::RebindMask(d, hn::TestBit(quadrant, hn::Set(du, 1)));
  V value = hn::IfThenElse(is_odd, cosine, sine);
  if constexpr (kWhich == Circular::kTan) value = value / hn::IfThenElse(is_odd, sine, cosine);
  // The tangent changes sign with each quarter turn, and the others with each half.
  const V flips = hn::BitCast(d, hn::ShiftLeft < kWhich == Circular::kTan ? 31 : 30 > (quadrant));
  const V sign = kCosine ? flips : hn::Xor(flips, x);
  const V result = hn::Xor(value, hn::And(sign, Splat<V>(-0.0)));
  if (HWY_LIKELY(hn::AllTrue(d, ordinary))) return result;
  return WithRareLanes(ordinary, result, x, x, LibraryCircular<kWhich>);
}

template <class V>
HWY_INLINE V Atan2(V y, V x) {  // 1.7e-08
  const hn::DFromV<V> d;
  const auto is_steep = hn::Gt(hn::Abs(y), hn::Abs(x));
  const V longer = hn::IfThenElse(is_steep, y, x);
  const V t =
      hn::IfThenZeroElse(hn::Eq(longer, Splat<V>(0)), hn::Abs(hn::IfThenElse(is_steep, x, y) / longer));
  V angle = hn::MulAdd(t * t * t,
                       Polynomial(t * t, -0.333331525, 0.199937731, -0.142110556, 0.106660046, -0.0755221471,
                                  0.0432118624, -0.0163679291, 0.00292069232),
                       t);
  angle = hn::IfThenElse(is_steep, Splat<V>(std::numbers::pi / 2) - angle, angle);
  const auto is_left = hn::Lt(hn::CopySignToAbs(Splat<V>(1), x), Splat<V>(0));
  const V result = hn::CopySignToAbs(hn::IfThenElse(is_left, Splat<V>(std::numbers::pi) - angle, angle), y);
  const auto ordinary = hn::And(hn::IsFinite(x), hn::IsFinite(y));
  if (HWY_LIKELY(hn::AllTrue(d, ordinary))) return result;
  return WithRareLanes(ordinary, result, y, x, LibraryAtan2);
}

// The other side of a right triangle whose hypotenuse is 1.
template <class V>
HWY_INLINE V OtherSide(V x) {
  return hn::Sqrt((Splat<V>(1) - x) * (Splat<V>(1) + x));
}

// 2^(y log2 x) for a finite x that is not negative, in float64 but only to the digits that float32 needs:
// the logarithm is good to 1e-10, since y magnifies its error up to a hundredfold.
template <class W>
HWY_INLINE W PowOfSize(W x, W y) {
  W n;
  const W f = SplitExponent(x, n);
  const W s = f / (f + Splat<W>(2));
  const W t = s * s;
  const W series =
      hn::MulAdd(t * t * t, Polynomial(t, 1 / 7., 1 / 9., 1 / 11.), Polynomial(t, 1, 1 / 3., 1 / 5.));
  const W logarithm = hn::IfThenElse(hn::Eq(x, Splat<W>(0)), Splat<W>(-1e200),
                                     hn::MulAdd(s * Splat<W>(2 * std::numbers::log2e), series, n));
  const W exponent = Clamp(y * logarithm, -200, 200);
  const W whole = hn::Round(exponent);
  const W r = (exponent - whole) * Splat<W>(std::numbers::ln2);
  const W square = r * r;
  return PowerOfTwo(whole) * hn::MulAdd(square * square,
                                        Polynomial(r, 1 / 24., 1 / 120., 1 / 720., 1 / 5040., 1 / 40320.),
                                        Polynomial(r, 1, 1, 1 / 2., 1 / 6.));
}

template <class V>
HWY_INLINE V Pow(V x, V y) {
  const hn::DFromV<V> d;
  const hn::Rebind<double, decltype(d)> wide;
  const V size = hn::DemoteTo(d, PowOfSize(hn::PromoteTo(wide, hn::Abs(x)), hn::PromoteTo(wide, y)));
  const auto whole = hn::Eq(hn::Floor(y), y);
  const auto odd = hn::AndNot(hn::Eq(hn::Floor(y * Splat<V>(0.5)) * Splat<V>(2), y), whole);
  const V result = hn::IfThenElse(hn::AndNot(whole, hn::Lt(x, Splat<V>(0))), Splat<V>(NAN),
                                  hn::IfThenElse(odd, hn::CopySignToAbs(size, x), size));
  const auto ordinary = hn::And(hn::IsFinite(x), hn::IsFinite(y));
  if (HWY_LIKELY(hn::AllTrue(d, ordinary))) return result;
  return WithRareLanes(ordinary, result, x, y, LibraryPow);
}

}  // namespace millrace::cpu::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif

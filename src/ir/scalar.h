#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <complex>
#include <limits>

#include "base/convert.h"
#include "ir/opcode.h"

// What each elementwise opcode means for one element. The interpreter and the back ends' generic loops share
// these definitions, and vector code is tested against them.

namespace millrace::ir {

// Whether ApplyUnary or ApplyBinary exists for the pair.
template <Opcode kOp, typename T>
inline constexpr bool kTakes = InfoOf(kOp).dtypes.Has(kDTypeOf<T>);

namespace scalar {

// Arithmetic in this type wraps, and is never promoted to a signed int.
template <typename T>
using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// std::lgamma writes the global signgam.
inline float Lgamma(float x) {
  int sign = 0;
  return lgammaf_r(x, &sign);
}
inline double Lgamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

// Only ever takes the exponential of a negative number, so that tiny results are not lost to overflow.
template <typename T>
T Logistic(T x) {
  if (std::real(x) >= 0) return T(1) / (T(1) + std::exp(-x));
  const T small = std::exp(x);
  return small / (T(1) + small);
}

template <typename T>
std::complex<T> Expm1(std::complex<T> z) {
  if (z.imag() == 0) return {std::expm1(z.real()), z.imag()};
  const T half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

template <typename T>
std::complex<T> Log1p(std::complex<T> z) {
  const T x = z.real();
  const T y = z.imag();
  if (std::abs(x) < T(0.5) && std::abs(y) < T(0.5)) {
    return {std::log1p(x * (2 + x) + y * y) / 2, std::atan2(y, 1 + x)};
  }
  return std::log(T(1) + z);
}

template <typename T>
T IntegerPower(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  Wrapping<T> product = 1;
  auto square = static_cast<Wrapping<T>>(base);
  for (auto bits = static_cast<std::make_unsigned_t<T>>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) product *= square;
  }
  return static_cast<T>(product);
}

// clang-format off
template <Opcode kOp, typename T>
T IntegerUnary(T x) {
  using enum Opcode;
  const auto bits = static_cast<std::make_unsigned_t<T>>(x);
  const auto negated = static_cast<T>(Wrapping<T>{0} - bits);
  const bool negative = std::is_signed_v<T> && std::bit_cast<std::make_signed_t<T>>(x) < 0;
  if constexpr (kOp == kAbs) return negative ? negated : x;
  if constexpr (kOp == kNegate) return negated;
  if constexpr (kOp == kSign) return static_cast<T>(negative ? -1 : x != 0);
  if constexpr (kOp == kNot) return static_cast<T>(~bits);
  if constexpr (kOp == kPopcount) return static_cast<T>(std::popcount(bits));
  if constexpr (kOp == kLeadingZeros) return static_cast<T>(std::countl_zero(bits));
}

template <Opcode kOp, typename T>
auto InexactUnary(T x) {
  using enum Opcode;
  if constexpr (kOp == kAbs) return std::abs(x);
  if constexpr (kOp == kNegate) return -x;
  if constexpr (kOp == kSqrt) return std::sqrt(x);
  if constexpr (kOp == kRsqrt) return T(1) / std::sqrt(x);
  if constexpr (kOp == kExp) return std::exp(x);
  if constexpr (kOp == kLog) return std::log(x);
  if constexpr (kOp == kLogistic) return Logistic(x);
  if constexpr (kOp == kSin) return std::sin(x);
  if constexpr (kOp == kCos) return std::cos(x);
  if constexpr (kOp == kTan) return std::tan(x);
  if constexpr (kOp == kAsin) return std::asin(x);
  if constexpr (kOp == kAcos) return std::acos(x);
  if constexpr (kOp == kAtan) return std::atan(x);
  if constexpr (kOp == kSinh) return std::sinh(x);
  if constexpr (kOp == kCosh) return std::cosh(x);
  if constexpr (kOp == kTanh) return std::tanh(x);
  if constexpr (kOp == kAsinh) return std::asinh(x);
  if constexpr (kOp == kAcosh) return std::acosh(x);
  if constexpr (kOp == kAtanh) return std::atanh(x);
  if constexpr (kIsComplex<T>) {
    if constexpr (kOp == kSign) return x == T(0) ? T(0) : x / std::abs(x);
    if constexpr (kOp == kExpm1) return Expm1(x);
    if constexpr (kOp == kLog1p) return Log1p(x);
    if constexpr (kOp == kReal) return x.real();
    if constexpr (kOp == kImag) return x.imag();
  } else {
    if constexpr (kOp == kSign) return x > 0 ? T(1) : x < 0 ? T(-1) : x == 0 ? T(0) : x;
    if constexpr (kOp == kExpm1) return std::expm1(x);
    if constexpr (kOp == kLog1p) return std::log1p(x);
    if constexpr (kOp == kFloor) return std::floor(x);
    if constexpr (kOp == kCeil) return std::ceil(x);
    if constexpr (kOp == kRound) return std::nearbyint(x);
    if constexpr (kOp == kCbrt) return std::cbrt(x);
    if constexpr (kOp == kErf) return std::erf(x);
    if constexpr (kOp == kErfc) return std::erfc(x);
    if constexpr (kOp == kLgamma) return Lgamma(x);
    if constexpr (kOp == kIsFinite) return std::isfinite(x);
  }
}

template <Opcode kOp, typename T>
T IntegerBinary(T a, T b) {
  using enum Opcode;
  constexpr Wrapping<T> kWidth = 8 * sizeof(T);
  const Wrapping<T> x = static_cast<std::make_unsigned_t<T>>(a);
  const Wrapping<T> y = static_cast<std::make_unsigned_t<T>>(b);
  const bool negates = std::is_signed_v<T> && b == static_cast<T>(-1);
  if constexpr (kOp == kAdd) return static_cast<T>(x + y);
  if constexpr (kOp == kSubtract) return static_cast<T>(x - y);
  if constexpr (kOp == kMultiply) return static_cast<T>(x * y);
  if constexpr (kOp == kDivide) return b == 0 ? T(-1) : negates ? T(0 - x) : T(a / b);
  if constexpr (kOp == kRemainder) return b == 0 ? a : negates ? T(0) : T(a % b);
  if constexpr (kOp == kPower) return IntegerPower(a, b);
  if constexpr (kOp == kMaximum) return a < b ? b : a;
  if constexpr (kOp == kMinimum) return b < a ? b : a;
  if constexpr (kOp == kShiftLeft) return static_cast<T>(y < kWidth ? x << y : 0);
  if constexpr (kOp == kShiftRightLogical) return static_cast<T>(y < kWidth ? x >> y : 0);
  if constexpr (kOp == kShiftRightArithmetic) {
    return static_cast<T>(static_cast<std::make_signed_t<T>>(a) >> (y < kWidth ? y : kWidth - 1));
  }
}

template <Opcode kOp, typename T>
auto InexactBinary(T a, T b) {
  using enum Opcode;
  if constexpr (kOp == kAdd) return a + b;
  if constexpr (kOp == kSubtract) return a - b;
  if constexpr (kOp == kDivide) return a / b;
  if constexpr (kIsComplex<T>) {
    // The schoolbook product, as in NumPy and TensorFlow: C++'s own tries to recover infinities from NaNs.
    if constexpr (kOp == kMultiply) {
      return T(a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real());
    }
    if constexpr (kOp == kPower) return b == T(0) ? T(1) : a == T(0) && b.real() > 0 ? T(0) : std::pow(a, b);
  } else {
    if constexpr (kOp == kMultiply) return a * b;
    if constexpr (kOp == kPower) return std::pow(a, b);
    if constexpr (kOp == kRemainder) return std::fmod(a, b);
    if constexpr (kOp == kMaximum) return a < b || std::isnan(b) ? b : a;
    if constexpr (kOp == kMinimum) return b < a || std::isnan(b) ? b : a;
    if constexpr (kOp == kAtan2) return std::atan2(a, b);
    if constexpr (kOp == kComplex) return std::complex<T>(a, b);
  }
}
// clang-format on

}  // namespace scalar

// T is a native element type: 16-bit floats are converted to float first, and their results back.
template <Opcode kOp, typename T>
auto ApplyUnary(T x) {
  static_assert(IsUnary(kOp) && kTakes<kOp, T> && !kIsHalf<T>);
  if constexpr (std::is_same_v<T, bool>) {
    return !x;
  } else if constexpr (std::is_integral_v<T>) {
    return scalar::IntegerUnary<kOp>(x);
  } else {
    return scalar::InexactUnary<kOp>(x);
  }
}

// Comparisons included, and for those T may be TString.
template <Opcode kOp, typename T>
auto ApplyBinary(const T& a, const T& b) {
  static_assert(IsBinary(kOp) && kTakes<kOp, T> && !kIsHalf<T>);
  using enum Opcode;
  // clang-format off
  if constexpr (kOp == kEqual) return a == b;
  else if constexpr (kOp == kNotEqual) return a != b;
  else if constexpr (kOp == kLess) return a < b;
  else if constexpr (kOp == kLessEqual) return a <= b;
  else if constexpr (kOp == kAnd) return static_cast<T>(a & b);
  else if constexpr (kOp == kOr) return static_cast<T>(a | b);
  else if constexpr (kOp == kXor) return static_cast<T>(a ^ b);
  else if constexpr (std::is_integral_v<T>) return scalar::IntegerBinary<kOp>(a, b);
  else return scalar::InexactBinary<kOp>(a, b);
  // clang-format on
}

// What a reduction of no elements gives.
template <typename T>
T IdentityOf(Combiner combiner) {
  if constexpr (kIsHalf<T>) {
    return T(IdentityOf<float>(combiner));
  } else if constexpr (kIsComplex<T>) {
    return T(combiner == Combiner::kMultiply ? 1 : 0);
  } else {
    using Limits = std::numeric_limits<T>;
    switch (combiner) {
      case Combiner::kMultiply: return T(1);
      case Combiner::kMaximum: return Limits::has_infinity ? T(-Limits::infinity()) : Limits::lowest();
      case Combiner::kMinimum: return Limits::has_infinity ? Limits::infinity() : Limits::max();
      case Combiner::kAnd: return T(-1);
      default: return T(0);
    }
  }
}

using PhiloxKey = std::array<uint32_t, 2>;
using PhiloxWords = std::array<uint32_t, 4>;

// Philox 4x32-10 (Salmon et al., 2011) at the 128-bit `counter`, low word first, plus `row`.
inline PhiloxWords PhiloxBlock(PhiloxKey key, PhiloxWords counter, uint64_t row) {
  const uint64_t low = (uint64_t{counter[1]} << 32 | counter[0]) + row;
  const uint64_t high = (uint64_t{counter[3]} << 32 | counter[2]) + (low < row ? 1 : 0);
  PhiloxWords words = {static_cast<uint32_t>(low), static_cast<uint32_t>(low >> 32),
                       static_cast<uint32_t>(high), static_cast<uint32_t>(high >> 32)};
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * words[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * words[2];
    words = {static_cast<uint32_t>(second >> 32) ^ words[1] ^ key[0], static_cast<uint32_t>(second),
             static_cast<uint32_t>(first >> 32) ^ words[3] ^ key[1], static_cast<uint32_t>(first)};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return words;
}

}  // namespace millrace::ir

// What the vector steps share: the loop over blocks, and each opcode on vectors.

#if defined(MILLRACE_CPU_VECTOR_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MILLRACE_CPU_VECTOR_LANES_INL_H
#undef MILLRACE_CPU_VECTOR_LANES_INL_H
#else
#define MILLRACE_CPU_VECTOR_LANES_INL_H
#endif

#include <hwy/highway.h>

#include "cpu/vector/math-inl.h"
#include "cpu/vector/steps.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using ir::Opcode;
using enum ir::Opcode;

// A bundle of vectors is one round of a step's loop, whose own five instructions would otherwise outnumber an
// addition's.
inline constexpr int kTogether = 4;

// An operand, a few vectors at a time. A splat becomes that many, which are read over and over.
template <typename T, class Widest>
class Input {
 public:
  HWY_INLINE Input(const void* data, int64_t splats, int position, std::byte* room)
      : data_(static_cast<const T*>(data)) {
    if ((splats >> position & 1) == 0) return;
    T* copies = reinterpret_cast<T*>(room);
    const auto value = hn::Set(D(), *data_);
#pragma GCC unroll 4
    for (int i = 0; i < kTogether; ++i) hn::Store(value, D(), copies + i * hn::Lanes(D()));
    data_ = copies;
    step_ = 0;
  }

  HWY_INLINE auto Load(int vector) const { return hn::LoadU(D(), data_ + vector * hn::Lanes(D())); }
  HWY_INLINE auto LoadBundle() const {
    return math::Bundle<hn::Vec<D>>{{Load(0), Load(1), Load(2), Load(3)}};
  }
  HWY_INLINE void Advance(int vectors) { data_ += vectors * step_; }

 private:
  using D = hn::Rebind<T, Widest>;

  const T* data_;
  int64_t step_ = hn::Lanes(D());
};

template <class Function, class... Bundles>
HWY_INLINE auto OfBundles(const Bundles&... x) {
  if constexpr (requires { requires Function::kTakesBundles; }) {
    return Function::Of(x...);
  } else {
    return math::EachPart<Function>(x...);
  }
}

// Stores Function::Of(operands...) for each vector. A function that says kIsRare gets only the short loop.
template <class Function, class D, typename Out, typename... Inputs>
HWY_INLINE void MapBlocks(D d, Out* out, int64_t count, Inputs... inputs) {
  const int64_t lanes = hn::Lanes(d);
  count = (count + kBlock - 1) & -kBlock;
  if constexpr (!requires { requires Function::kIsRare; }) {
    for (; count >= kTogether * lanes; count -= kTogether * lanes, out += kTogether * lanes) {
      const auto results = OfBundles<Function>(inputs.LoadBundle()...);
#pragma GCC unroll 4
      for (int i = 0; i < kTogether; ++i) hn::StoreU(results.parts[i], d, out + i * lanes);
      (inputs.Advance(kTogether), ...);
    }
  }
  for (; count > 0; count -= lanes, out += lanes, (inputs.Advance(1), ...))
    hn::StoreU(Function::Of(inputs.Load(0)...), d, out);
}

// With as many lanes as a vector of `Widest` has.
template <class Function, typename Widest, typename Out, typename A, typename B = void, typename C = void>
void Step(void* out, const void* a, const void* b, const void* c, int64_t count, int64_t splats) {
  using D = hn::CappedTag<Widest, kBlock>;
  const hn::Rebind<Out, D> d;
  alignas(64) std::byte room[3][kTogether * HWY_MAX_BYTES];
  Out* results = static_cast<Out*>(out);
  const Input<A, D> x(a, splats, 0, room[0]);
  if constexpr (std::is_void_v<B>) {
    MapBlocks<Function>(d, results, count, x);
  } else {
    const Input<B, D> y(b, splats, 1, room[1]);
    if constexpr (std::is_void_v<C>) {
      MapBlocks<Function>(d, results, count, x, y);
    } else {
      MapBlocks<Function>(d, results, count, x, y, Input<C, D>(c, splats, 2, room[2]));
    }
  }
}

template <class D, class Mask>
HWY_INLINE auto BoolsOf(D d, Mask mask) {
  const hn::RebindToUnsigned<D> du;
  const auto ones = hn::And(hn::BitCast(du, hn::VecFromMask(d, mask)), hn::Set(du, 1));
  // TruncateTo packs neighbours together on AVX2, and Valgrind then takes the last element for uninitialised.
  if constexpr (sizeof(hn::TFromD<D>) == 4) return hn::U8FromU32(ones);
  if constexpr (sizeof(hn::TFromD<D>) == 8) return hn::TruncateTo(hn::Rebind<uint8_t, D>(), ones);
  if constexpr (sizeof(hn::TFromD<D>) == 2)
    return hn::DemoteTo(hn::Rebind<uint8_t, D>(), hn::BitCast(hn::RebindToSigned<D>(), ones));
  if constexpr (sizeof(hn::TFromD<D>) == 1) return ones;
}

// Bytes as signed integers as wide as T.
template <typename T, class V>
HWY_INLINE auto Widened(V bytes) {
  const hn::Rebind<hwy::SignedFromSize<sizeof(T)>, hn::DFromV<V>> d;
  if constexpr (sizeof(T) == 1) return hn::BitCast(d, bytes);
  if constexpr (sizeof(T) == 2 || sizeof(T) == 4) return hn::PromoteTo(d, bytes);
  if constexpr (sizeof(T) == 8) return hn::PromoteTo(d, Widened<int32_t>(bytes));
}

// clang-format off
template <Opcode kOp>
struct Arithmetic {
  static constexpr bool kTakesBundles = (kOp >= kExp && kOp <= kLogistic) || kOp == kTanh || kOp == kErf || kOp == kErfc;
  // These are too long to gain from more copies of their code.
  static constexpr bool kIsRare = (kOp >= kSin && kOp <= kAtan) || kOp == kPower || kOp == kAtan2;

  template <class V>
  static HWY_INLINE auto Of(V x) {
    const math::TagOf<V> d;
    if constexpr (kOp == kAbs) return hn::Abs(x);
    if constexpr (kOp == kNegate) return hn::Neg(x);
    if constexpr (kOp == kSign) {
      const V unit = hn::IfThenZeroElse(hn::Eq(x, hn::Zero(d)), hn::CopySignToAbs(hn::Set(d, 1), x));
      return hn::IfThenElse(hn::IsNaN(x), x, unit);
    }
    if constexpr (kOp == kFloor) return hn::Floor(x);
    if constexpr (kOp == kCeil) return hn::Ceil(x);
    if constexpr (kOp == kRound) return hn::Round(x);
    if constexpr (kOp == kSqrt) return hn::Sqrt(x);
    if constexpr (kOp == kRsqrt) return hn::Set(d, 1) / hn::Sqrt(x);
    if constexpr (kOp == kExp) return math::Exp(x);
    if constexpr (kOp == kExpm1) return math::Expm1(x);
    if constexpr (kOp == kLog) return math::Log(x);
    if constexpr (kOp == kLog1p) return math::Log1p(x);
    if constexpr (kOp == kLogistic) return math::Logistic(x);
    if constexpr (kOp == kTanh) return math::Tanh(x);
    if constexpr (kOp == kSin) return math::CircularOf<math::Circular::kSin>(x);
    if constexpr (kOp == kCos) return math::CircularOf<math::Circular::kCos>(x);
    if constexpr (kOp == kTan) return math::CircularOf<math::Circular::kTan>(x);
    if constexpr (kOp == kAsin) return math::Atan2(x, math::OtherSide(x));
    if constexpr (kOp == kAcos) return math::Atan2(math::OtherSide(x), x);
    if constexpr (kOp == kAtan) return math::Atan2(x, hn::Set(d, 1));
    if constexpr (kOp == kErf) return math::Erf(x);
    if constexpr (kOp == kErfc) return math::Erfc(x);
    if constexpr (kOp == kIsFinite) return BoolsOf(d, hn::IsFinite(x));
    if constexpr (kOp == kNot) return hn::Xor(x, hn::Set(d, 1));  // Of bools.
  }

  template <class V>
  static HWY_INLINE auto Of(V a, V b) {
    const math::TagOf<V> d;
    constexpr bool kFloats = std::is_floating_point_v<math::Lane<V>>;
    if constexpr (kOp == kAdd) return a + b;
    if constexpr (kOp == kSubtract) return a - b;
    if constexpr (kOp == kMultiply) return a * b;
    if constexpr (kOp == kDivide) return a / b;
    if constexpr (kOp == kPower) return math::Pow(a, b);
    if constexpr (kOp == kAtan2) return math::Atan2(a, b);
    if constexpr (kOp == kMaximum && kFloats) return hn::IfThenElse(hn::IsNaN(b), b, math::AtLeast(a, b));
    if constexpr (kOp == kMinimum && kFloats) return hn::IfThenElse(hn::IsNaN(b), b, math::AtMost(a, b));
    if constexpr (kOp == kMaximum && !kFloats) return hn::Max(a, b);
    if constexpr (kOp == kMinimum && !kFloats) return hn::Min(a, b);
    if constexpr (kOp == kAnd) return hn::And(a, b);
    if constexpr (kOp == kOr) return hn::Or(a, b);
    if constexpr (kOp == kXor) return hn::Xor(a, b);
    if constexpr (kOp == kShiftLeft || kOp == kShiftRightLogical || kOp == kShiftRightArithmetic) {
      constexpr int kWidth = 8 * sizeof(math::Lane<V>);
      const auto within = hn::Eq(hn::And(b, hn::Set(d, -kWidth)), hn::Zero(d));
      if constexpr (kOp == kShiftRightArithmetic) return a >> hn::IfThenElse(within, b, hn::Set(d, kWidth - 1));
      const V count = hn::IfThenElseZero(within, b);
      return hn::IfThenElseZero(within, kOp == kShiftLeft ? a << count : a >> count);
    }
    if constexpr (kOp == kEqual) return BoolsOf(d, hn::Eq(a, b));
    if constexpr (kOp == kNotEqual) return BoolsOf(d, hn::Not(hn::Eq(a, b)));
    if constexpr (kOp == kLess) return BoolsOf(d, hn::Lt(a, b));
    if constexpr (kOp == kLessEqual && kFloats) return BoolsOf(d, hn::Le(a, b));
    if constexpr (kOp == kLessEqual && !kFloats) return BoolsOf(d, hn::Not(hn::Lt(b, a)));
  }
};
// clang-format on

#if HWY_TARGET != HWY_SCALAR
// Each lane holds a complex64.
template <Opcode kOp>
struct OfComplex {
  template <class V>
  static HWY_INLINE V Of(V first, V second) {
    const hn::DFromV<V> d;
    const hn::Repartition<float, decltype(d)> parts;
    const auto a = hn::BitCast(parts, first), b = hn::BitCast(parts, second);
    if constexpr (kOp != kMultiply) return hn::BitCast(d, Arithmetic<kOp>::Of(a, b));
    const auto by_real = hn::DupEven(a) * b, by_imaginary = hn::DupOdd(a) * hn::Reverse2(parts, b);
    return hn::BitCast(d, hn::OddEven(by_real + by_imaginary, by_real - by_imaginary));
  }
};
#endif

template <typename T, Opcode kOp>
constexpr StepFunction StepOf() {
  using Out = std::conditional_t<IsCompare(kOp) || kOp == kIsFinite, uint8_t, T>;
  using Widest = std::conditional_t<kOp == kPower, double, T>;
  return Step<Arithmetic<kOp>, Widest, Out, T, std::conditional_t<IsUnary(kOp), void, T>>;
}

template <typename T, Opcode... kOps>
StepFunction Among(Opcode opcode) {
  StepFunction found = nullptr;
  ((found = opcode == kOps ? StepOf<T, kOps>() : found), ...);
  return found;
}

// Kernel<T, kOp>::kFunction for a reduction of real numbers, or null for a rare one. Where the sign does not
// matter, two dtypes share a function.
template <template <typename, Opcode> class Kernel>
auto FindReduction(Opcode opcode, DType dtype) {
  using Function = std::decay_t<decltype(Kernel<float, kAdd>::kFunction)>;
  if (!(kIntegers | DTypeSet{DType::kF32, DType::kF64}).Has(dtype)) return Function();
  return Dispatch<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      dtype, [&]<typename T>() -> Function {
        using Bits = std::conditional_t<std::is_integral_v<T>, hwy::UnsignedFromSize<sizeof(T)>, T>;
        if constexpr (sizeof(T) >= 4) {
          if (opcode == kMultiply) return Kernel<Bits, kMultiply>::kFunction;
        }
        switch (opcode) {
          case kAdd: return Kernel<Bits, kAdd>::kFunction;
          case kMaximum: return Kernel<T, kMaximum>::kFunction;
          case kMinimum: return Kernel<T, kMinimum>::kFunction;
          default: return nullptr;
        }
      });
}

}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

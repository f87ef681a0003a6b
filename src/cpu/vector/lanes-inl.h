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

// An operand, a block at a time. A splat becomes one block that is read over and over.
template <typename T>
class Input {
 public:
  HWY_INLINE Input(const void* data, int64_t splats, int position, T* block)
      : data_(static_cast<const T*>(data)) {
    if ((splats >> position & 1) == 0) return;
    const hn::CappedTag<T, kBlock> d;
    const auto value = hn::Set(d, *data_);
    for (size_t i = 0; i < kBlock; i += hn::Lanes(d)) hn::Store(value, d, block + i);
    data_ = block;
    step_ = 0;
  }
  template <class D>
  HWY_INLINE auto Load(D, size_t lane) const {
    return hn::LoadU(hn::Rebind<T, D>(), data_ + lane);
  }
  HWY_INLINE void Advance() { data_ += step_; }

 private:
  const T* data_;
  int64_t step_ = kBlock;
};

// Stores Function::Of(operands...) for each vector, with as many lanes as a vector of `Widest` has.
template <class Function, typename Widest, typename Out, typename... Inputs>
HWY_INLINE void MapBlocks(Out* out, int64_t count, Inputs... inputs) {
  const hn::CappedTag<Widest, kBlock> d;
  for (const Out* end = out + count; out < end; out += kBlock, (inputs.Advance(), ...)) {
#pragma GCC unroll 2
    for (size_t lane = 0; lane < kBlock; lane += hn::Lanes(d)) {
      hn::StoreU(Function::Of(inputs.Load(d, lane)...), hn::Rebind<Out, decltype(d)>(), out + lane);
    }
  }
}

template <class Function, typename Widest, typename Out, typename A, typename B = void, typename C = void>
void Step(void* out, const void* a, const void* b, const void* c, int64_t count, int64_t splats) {
  alignas(64) std::byte blocks[3][kBlock * sizeof(Widest)];
  Out* results = static_cast<Out*>(out);
  const Input<A> x(a, splats, 0, reinterpret_cast<A*>(blocks[0]));
  if constexpr (std::is_void_v<B>) {
    MapBlocks<Function, Widest>(results, count, x);
  } else {
    const Input<B> y(b, splats, 1, reinterpret_cast<B*>(blocks[1]));
    if constexpr (std::is_void_v<C>) {
      MapBlocks<Function, Widest>(results, count, x, y);
    } else {
      MapBlocks<Function, Widest>(results, count, x, y,
                                  Input<C>(c, splats, 2, reinterpret_cast<C*>(blocks[2])));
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
}

// Bytes as signed integers as wide as T.
template <typename T, class V>
HWY_INLINE auto Widened(V bytes) {
  const auto words = hn::PromoteTo(hn::Rebind<int32_t, hn::DFromV<V>>(), bytes);
  if constexpr (sizeof(T) == 4) return words;
  if constexpr (sizeof(T) == 8) return hn::PromoteTo(hn::Rebind<int64_t, hn::DFromV<V>>(), words);
}

// clang-format off
template <Opcode kOp>
struct Arithmetic {
  template <class V>
  static HWY_INLINE auto Of(V x) {
    const hn::DFromV<V> d;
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
    const hn::DFromV<V> d;
    constexpr bool kFloats = std::is_floating_point_v<hn::TFromV<V>>;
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
    if constexpr (kOp == kShiftLeft || kOp == kShiftRightLogical) {  // Of 32 bits.
      const auto within = hn::Eq(hn::ShiftRight<5>(b), hn::Zero(d));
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

}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#include "cpu/target.h"
#include "cpu/vector/steps.h"
#include "ir/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/vector_integers.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

StepFunction FindIntegerStep(const Operation&) { return nullptr; }
StepFunction FindRotation() { return nullptr; }

#else

// clang-format off
template <Opcode kOp>
struct OnBits {
  template <class V>
  static HWY_INLINE V Of(V x) {
    if constexpr (kOp == kNot) return hn::Not(x);
    if constexpr (kOp == kPopcount) return hn::PopulationCount(x);
    if constexpr (kOp == kSign && std::is_unsigned_v<hn::TFromV<V>>) return hn::Min(x, hn::Set(hn::DFromV<V>(), 1));
    if constexpr (kOp == kSign && std::is_signed_v<hn::TFromV<V>>)
      return hn::Max(hn::Min(x, hn::Set(hn::DFromV<V>(), 1)), hn::Set(hn::DFromV<V>(), -1));
  }
};
// clang-format on

// Of int32, through float64, whose quotient is never so far out as to truncate differently.
template <Opcode kOp>
struct Division {
  static constexpr bool kIsRare = true;

  template <class V>
  static HWY_INLINE V Of(V a, V b) {
    const hn::DFromV<V> d;
    const hn::Rebind<double, decltype(d)> wide;
    const V all_ones = hn::Set(d, -1);
    V quotient = hn::DemoteTo(d, hn::PromoteTo(wide, a) / hn::PromoteTo(wide, b));
    quotient = hn::IfThenElse(hn::Eq(b, all_ones), hn::Neg(a), quotient);
    quotient = hn::IfThenElse(hn::Eq(b, hn::Zero(d)), all_ones, quotient);
    return kOp == kDivide ? quotient : a - quotient * b;
  }
};

// Of 64-bit integers: the same way where both operands are below 2^50 in size, and else one by one.
template <Opcode kOp>
struct WideDivision {
  static constexpr bool kIsRare = true;

  template <class V>
  static HWY_INLINE V Of(V a, V b) {
    using T = hn::TFromV<V>;
    const hn::DFromV<V> d;
    const hn::RebindToFloat<decltype(d)> floats;
    const V bias = hn::Set(d, std::is_signed_v<T> ? T{1} << 50 : 0);
    const auto is_small = hn::Eq(hn::And(hn::Or(a + bias, b + bias), hn::Set(d, -(T{1} << 51))), hn::Zero(d));
    if (!hn::AllTrue(d, hn::AndNot(hn::Eq(b, hn::Zero(d)), is_small))) return OneByOne(a, b);
    // Around this number, the low bits of a float64 count in ones.
    const auto shift = hn::Set(floats, 0x1.8p52);
    const auto x = hn::BitCast(floats, a + hn::BitCast(d, shift)) - shift;
    const auto y = hn::BitCast(floats, b + hn::BitCast(d, shift)) - shift;
    const auto quotient = hn::Trunc(x / y);
    return hn::BitCast(d, (kOp == kDivide ? quotient : x - quotient * y) + shift) - hn::BitCast(d, shift);
  }

  template <class V>
  static HWY_INLINE V OneByOne(V a, V b) {
    const hn::DFromV<V> d;
    constexpr int kLanes = hn::MaxLanes(d);
    hn::TFromV<V> x[kLanes], y[kLanes];
    hn::StoreU(a, d, x);
    hn::StoreU(b, d, y);
    for (int i = 0; i < kLanes; ++i) x[i] = ir::ApplyBinary<kOp>(x[i], y[i]);
    return hn::LoadU(d, x);
  }
};

// For what no processor does on narrow lanes.
template <class Function>
struct InWords {
  static constexpr bool kIsRare = true;

  template <class V>
  static HWY_INLINE V Of(V a, V b) {
    const hn::DFromV<V> d;
    const hn::Rebind<int32_t, decltype(d)> words;
    const auto result = Function::Of(hn::PromoteTo(words, a), hn::PromoteTo(words, b));
    return hn::BitCast(d, hn::TruncateTo(hn::RebindToUnsigned<decltype(d)>(),
                                         hn::BitCast(hn::RebindToUnsigned<decltype(words)>(), result)));
  }
};

struct TwoShifts {
  static constexpr bool kIsRare = true;

  template <class V>
  static HWY_INLINE V Of(V x, V left, V right) {
    return hn::Or(Arithmetic<kShiftLeft>::Of(x, left), Arithmetic<kShiftRightLogical>::Of(x, right));
  }
};

void Rotate(void* out, const void* a, const void* b, const void* c, int64_t count, int64_t splats) {
  const uint32_t left = *static_cast<const uint32_t*>(b);
  const uint32_t right = *static_cast<const uint32_t*>(c);
  if (splats != 0b110 || (left | right) >= 32)
    return Step<TwoShifts, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t>(out, a, b, c, count, splats);
  const hn::CappedTag<uint32_t, kBlock> d;
  const auto up = hn::Set(d, left), down = hn::Set(d, right);
#pragma GCC unroll 2
  for (int64_t i = 0; i < count; i += hn::Lanes(d)) {
    const auto x = hn::LoadU(d, static_cast<const uint32_t*>(a) + i);
    hn::StoreU(hn::Or(x << up, x >> down), d, static_cast<uint32_t*>(out) + i);
  }
}

StepFunction FindRotation() { return Rotate; }

template <class Function, typename Widest, typename T>
constexpr StepFunction kBinary = Step<Function, Widest, T, T, T>;

template <Opcode kOp, typename T>
constexpr StepFunction WordOrWider() {
  if constexpr (sizeof(T) < 4) return kBinary<InWords<Arithmetic<kOp>>, int32_t, T>;
  if constexpr (sizeof(T) >= 4) return kBinary<Arithmetic<kOp>, T, T>;
}

template <Opcode kOp, typename T>
constexpr StepFunction DivisionStep() {
  if constexpr (sizeof(T) < 4) return kBinary<InWords<Division<kOp>>, double, T>;
  if constexpr (std::is_same_v<T, int32_t>) return kBinary<Division<kOp>, double, T>;
  if constexpr (sizeof(T) == 8) return kBinary<WideDivision<kOp>, T, T>;
  return nullptr;
}

template <typename T>
StepFunction IntegerStep(Opcode opcode) {
  // Where the sign does not matter, two dtypes share a step.
  using Bits = std::make_unsigned_t<T>;
  using Signed = std::make_signed_t<T>;
  switch (opcode) {
    case kNot: return Step<OnBits<kNot>, Bits, Bits, Bits>;
    case kPopcount: return Step<OnBits<kPopcount>, Bits, Bits, Bits>;
    case kSign: return Step<OnBits<kSign>, T, T, T>;
    case kNegate: return StepOf<Signed, kNegate>();
    case kAbs: return std::is_signed_v<T> ? StepOf<Signed, kAbs>() : nullptr;
    case kMultiply: return WordOrWider<kMultiply, Bits>();
    case kShiftLeft: return WordOrWider<kShiftLeft, Bits>();
    case kShiftRightLogical: return WordOrWider<kShiftRightLogical, Bits>();
    case kShiftRightArithmetic: return WordOrWider<kShiftRightArithmetic, Signed>();
    case kDivide: return DivisionStep<kDivide, T>();
    case kRemainder: return DivisionStep<kRemainder, T>();
    case kMaximum:
    case kMinimum:
    case kLess:
    case kLessEqual: return Among<T, kMaximum, kMinimum, kLess, kLessEqual>(opcode);
    default: return Among<Bits, kAdd, kSubtract, kAnd, kOr, kXor, kEqual, kNotEqual>(opcode);
  }
}

StepFunction FindIntegerStep(const Operation& operation) {
  switch (operation.operand) {
    case DType::kI8: return IntegerStep<int8_t>(operation.opcode);
    case DType::kU8: return IntegerStep<uint8_t>(operation.opcode);
    case DType::kI16: return IntegerStep<int16_t>(operation.opcode);
    case DType::kU16: return IntegerStep<uint16_t>(operation.opcode);
    case DType::kI32: return IntegerStep<int32_t>(operation.opcode);
    case DType::kU32: return IntegerStep<uint32_t>(operation.opcode);
    case DType::kI64: return IntegerStep<int64_t>(operation.opcode);
    case DType::kU64: return IntegerStep<uint64_t>(operation.opcode);
    // A bool is a byte that holds 0 or 1.
    default:
      return operation.opcode == kNot ? StepOf<uint8_t, kNot>() : IntegerStep<uint8_t>(operation.opcode);
  }
}

#endif

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

StepFunction RotationStep() { return MILLRACE_FOR_TARGET(FindRotation)(); }

StepFunction VectorIntegerStep(const Operation& operation) {
  return MILLRACE_FOR_TARGET(FindIntegerStep)(operation);
}

}  // namespace millrace::cpu
#endif

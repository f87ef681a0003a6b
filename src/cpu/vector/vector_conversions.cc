#include "cpu/target.h"
#include "cpu/vector/steps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/vector_conversions.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

StepFunction FindConversion(const Operation&) { return nullptr; }

#else

template <typename To>
struct Conversion {
  template <class V>
  static HWY_INLINE auto Of(V x) {
    using From = hn::TFromV<V>;
    const hn::Rebind<To, hn::DFromV<V>> to;
    if constexpr (sizeof(From) == 1 && std::is_integral_v<To>) {
      return Widened<To>(x);
    } else if constexpr (sizeof(From) == 1) {
      return hn::ConvertTo(to, Widened<To>(x));
    } else if constexpr (sizeof(To) > sizeof(From)) {
      return hn::PromoteTo(to, x);
    } else if constexpr (std::is_same_v<From, double>) {
      return hn::DemoteTo(to, x);
    } else if constexpr (std::is_same_v<From, uint64_t>) {
      return hn::TruncateTo(to, x);
    } else if constexpr (std::is_same_v<From, float>) {
      const auto fits = hn::RebindMask(to, hn::Lt(hn::Abs(x), math::Splat<V>(0x1p31)));
      return hn::IfThenElse(fits, hn::ConvertTo(to, x), hn::Set(to, INT32_MIN));
    } else {
      return hn::ConvertTo(to, x);
    }
  }
};

struct FloatToByte {
  template <class V>
  static HWY_INLINE auto Of(V x) {
    const hn::RebindToUnsigned<hn::DFromV<V>> du;
    return hn::U8FromU32(hn::And(hn::BitCast(du, Conversion<int32_t>::Of(x)), hn::Set(du, 0xff)));
  }
};

// Either way between float32 and the bits of a bfloat16.
struct BFloat16Conversion {
  template <class V>
  static HWY_INLINE auto Of(V x) {
    const hn::Rebind<uint32_t, hn::DFromV<V>> du;
    if constexpr (sizeof(hn::TFromV<V>) == 2) {
      return hn::BitCast(hn::RebindToFloat<decltype(du)>(), hn::ShiftLeft<16>(hn::PromoteTo(du, x)));
    } else {
      const auto word = hn::BitCast(du, x);
      const auto rounded = word + hn::Set(du, 0x7fff) + hn::And(hn::ShiftRight<16>(word), hn::Set(du, 1));
      const auto kept =
          hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(x)), hn::Or(word, hn::Set(du, 0x400000)), rounded);
      return hn::TruncateTo(hn::Rebind<uint16_t, decltype(du)>(), hn::ShiftRight<16>(kept));
    }
  }
};

// The same for float16, where the processor has instructions for it: Highway's stand-in loses infinities.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
struct HalfConversion {
  template <class V>
  static HWY_INLINE auto Of(V x) {
    using D = hn::DFromV<V>;
    const hn::Rebind<hwy::float16_t, D> halves;
    if constexpr (sizeof(hn::TFromV<V>) == 2) {
      return hn::PromoteTo(hn::Rebind<float, D>(), hn::BitCast(halves, x));
    } else {
      return hn::BitCast(hn::Rebind<uint16_t, D>(), hn::DemoteTo(halves, x));
    }
  }
};
constexpr StepFunction kFromHalf = Step<HalfConversion, float, float, uint16_t>;
constexpr StepFunction kToHalf = Step<HalfConversion, float, uint16_t, float>;
#else
constexpr StepFunction kFromHalf = nullptr;
constexpr StepFunction kToHalf = nullptr;
#endif

template <typename From, typename To>
constexpr StepFunction kConversion =
    Step<Conversion<To>, std::conditional_t<(sizeof(To) > sizeof(From)), To, From>, To, From>;

StepFunction ConversionStep(DType from, DType to) {
  using enum DType;
  if (from == kBool || from == kU8) {
    if (to == kF32) return kConversion<uint8_t, float>;
    if (to == kI32) return kConversion<uint8_t, int32_t>;
    if (to == kI64) return kConversion<uint8_t, int64_t>;
  }
  if (from == kF16 && to == kF32) return kFromHalf;
  if (from == kF32 && to == kF16) return kToHalf;
  if (from == kBF16 && to == kF32) return Step<BFloat16Conversion, float, float, uint16_t>;
  if (from == kF32 && to == kBF16) return Step<BFloat16Conversion, float, uint16_t, float>;
  if (from == kF32 && (to == kU8 || to == kI8)) return Step<FloatToByte, float, uint8_t, float>;
  if (from == kF32 && to == kF64) return kConversion<float, double>;
  if (from == kF32 && to == kI32) return kConversion<float, int32_t>;
  if (from == kF64 && to == kF32) return kConversion<double, float>;
  if (from == kI32 && to == kF32) return kConversion<int32_t, float>;
  if (from == kI32 && to == kF64) return kConversion<int32_t, double>;
  if (from == kI32 && to == kI64) return kConversion<int32_t, int64_t>;
  const auto is_word = [](DType dtype) { return dtype == kI32 || dtype == kU32; };
  const auto is_wide = [](DType dtype) { return dtype == kI64 || dtype == kU64; };
  if (is_wide(from) && is_word(to)) return kConversion<uint64_t, uint32_t>;
  if (from == kU32 && is_wide(to)) return kConversion<uint32_t, uint64_t>;
  return nullptr;
}

// The part that is at `kShift` bits in each complex64.
template <int kShift>
struct ComplexPart {
  template <class V>
  static HWY_INLINE auto Of(V pairs) {
    const hn::DFromV<V> d;
    return hn::BitCast(hn::Rebind<float, decltype(d)>(),
                       hn::TruncateTo(hn::Rebind<uint32_t, decltype(d)>(), hn::ShiftRight<kShift>(pairs)));
  }
};

// In float64, where the squares neither overflow nor underflow. An infinite part outweighs a NaN.
struct ComplexAbs {
  template <class V>
  static HWY_INLINE auto Of(V pairs) {
    const hn::Rebind<double, hn::DFromV<V>> d;
    const auto re = hn::PromoteTo(d, ComplexPart<0>::Of(pairs));
    const auto im = hn::PromoteTo(d, ComplexPart<32>::Of(pairs));
    const auto size = hn::IfThenElse(hn::Or(hn::IsInf(re), hn::IsInf(im)), hn::Set(d, math::kInfinity),
                                     hn::Sqrt(hn::MulAdd(re, re, im * im)));
    return hn::DemoteTo(hn::Rebind<float, decltype(d)>(), size);
  }
};

StepFunction FindConversion(const Operation& operation) {
  if (operation.opcode == kConvert) return ConversionStep(operation.operand, operation.result);
  if (operation.operand != DType::kC64) return nullptr;
  switch (operation.opcode) {
    case kReal: return Step<ComplexPart<0>, uint64_t, float, uint64_t>;
    case kImag: return Step<ComplexPart<32>, uint64_t, float, uint64_t>;
    case kAbs: return Step<ComplexAbs, uint64_t, float, uint64_t>;
    default: return nullptr;
  }
}

#endif

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

StepFunction VectorConversion(const Operation& operation) {
  return MILLRACE_FOR_TARGET(FindConversion)(operation);
}

}  // namespace millrace::cpu
#endif

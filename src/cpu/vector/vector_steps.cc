#include "cpu/target.h"
#include "cpu/vector/steps.h"
#include "ir/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/vector_steps.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

using ir::Opcode;
using enum ir::Opcode;

#if HWY_TARGET == HWY_SCALAR

// With one lane, the scalar steps are as good.
StepFunction FindStep(const Operation&) { return nullptr; }
StepFunction FindPair(Opcode, Opcode, bool) { return nullptr; }
StepFunction FindRowReduction(Opcode, DType) { return nullptr; }

#else

namespace hn = hwy::HWY_NAMESPACE;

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
  return hn::TruncateTo(hn::Rebind<uint8_t, D>(), ones);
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
    if constexpr (kOp == kSin || kOp == kCos) return math::SinOrCos<kOp == kCos>(x);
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

struct Choice {
  template <class Bools, class V>
  static HWY_INLINE V Of(Bools condition, V yes, V no) {
    return hn::IfThenElse(hn::Eq(Widened<hn::TFromV<V>>(condition), hn::Zero(hn::DFromV<V>())), no, yes);
  }
};

template <Opcode kInner, Opcode kOuter, bool kSwapped>
struct Pair {
  template <class V>
  static HWY_INLINE V Of(V a, V b, V c) {
    const V inner = Arithmetic<kInner>::Of(a, b);
    return kSwapped ? Arithmetic<kOuter>::Of(c, inner) : Arithmetic<kOuter>::Of(inner, c);
  }
};

// inner(a) * b, as in a gate.
template <Opcode kInner>
struct Gate {
  template <class V>
  static HWY_INLINE V Of(V a, V c) {
    return Arithmetic<kInner>::Of(a) * c;
  }
};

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

template <typename T>
StepFunction FloatStep(Opcode opcode) {
  return Among<T, kAbs, kNegate, kSign, kFloor, kCeil, kRound, kSqrt, kRsqrt, kExp, kExpm1, kLog, kLog1p,
               kLogistic, kTanh, kIsFinite, kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum, kEqual,
               kNotEqual, kLess, kLessEqual>(opcode);
}

// Those for which the sign does not matter.
template <typename T>
StepFunction WordStep(Opcode opcode) {
  return Among<T, kAdd, kSubtract, kMultiply, kAnd, kOr, kXor, kEqual, kNotEqual>(opcode);
}

template <typename T>
StepFunction SignedStep(Opcode opcode) {
  return Among<T, kAbs, kNegate, kMaximum, kMinimum, kLess, kLessEqual>(opcode);
}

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
  if (from == kF32 && to == kF64) return kConversion<float, double>;
  if (from == kF32 && to == kI32) return kConversion<float, int32_t>;
  if (from == kF64 && to == kF32) return kConversion<double, float>;
  if (from == kI32 && to == kF32) return kConversion<int32_t, float>;
  if (from == kI32 && to == kF64) return kConversion<int32_t, double>;
  if (from == kI32 && to == kI64) return kConversion<int32_t, int64_t>;
  if (from == kI64 && to == kI32) return kConversion<uint64_t, uint32_t>;
  return nullptr;
}

StepFunction Either(StepFunction first, StepFunction second) { return first != nullptr ? first : second; }

StepFunction FindStep(const Operation& operation) {
  const Opcode opcode = operation.opcode;
  if (opcode == kConvert) return ConversionStep(operation.operand, operation.result);
  if (opcode == kSelect) {
    if (ElementSize(operation.operand) == 4) return Step<Choice, int32_t, int32_t, uint8_t, int32_t, int32_t>;
    if (ElementSize(operation.operand) == 8) return Step<Choice, int64_t, int64_t, uint8_t, int64_t, int64_t>;
    return nullptr;
  }
  switch (operation.operand) {
    case DType::kF32:
      return Either(FloatStep<float>(opcode), Among<float, kSin, kCos, kErf, kErfc, kPower>(opcode));
    case DType::kF64: return FloatStep<double>(opcode);
    case DType::kI32:
      if (const StepFunction step = SignedStep<int32_t>(opcode)) return step;
      [[fallthrough]];
    case DType::kU32:
      return Either(WordStep<uint32_t>(opcode), Among<uint32_t, kShiftLeft, kShiftRightLogical>(opcode));
    case DType::kI64: return Either(SignedStep<int64_t>(opcode), WordStep<uint64_t>(opcode));
    case DType::kU64: return WordStep<uint64_t>(opcode);
    case DType::kBool: return Among<uint8_t, kNot, kAnd, kOr, kXor>(opcode);
    default: return nullptr;
  }
}

template <Opcode kInner, Opcode kOuter, bool kSwapped = false>
constexpr StepFunction kPair = Step<Pair<kInner, kOuter, kSwapped>, float, float, float, float, float>;

template <Opcode kInner>
StepFunction PairWithin(Opcode outer, bool swapped) {
  switch (outer) {
    case kAdd: return kPair<kInner, kAdd>;
    case kMultiply: return kPair<kInner, kMultiply>;
    case kSubtract: return swapped ? kPair<kInner, kSubtract, true> : kPair<kInner, kSubtract>;
    case kDivide: return swapped ? kPair<kInner, kDivide, true> : kPair<kInner, kDivide>;
    default: return nullptr;
  }
}

StepFunction FindPair(Opcode inner, Opcode outer, bool swapped) {
  switch (inner) {
    case kAdd: return PairWithin<kAdd>(outer, swapped);
    case kSubtract: return PairWithin<kSubtract>(outer, swapped);
    case kMultiply: return PairWithin<kMultiply>(outer, swapped);
    case kLogistic: return outer == kMultiply ? Step<Gate<kLogistic>, float, float, float, float> : nullptr;
    case kErfc: return outer == kMultiply ? Step<Gate<kErfc>, float, float, float, float> : nullptr;
    default: return nullptr;
  }
}

template <Opcode kOp, class D, class V>
HWY_INLINE hn::TFromD<D> ReduceLanes(D d, V lanes) {
  if constexpr (kOp == kAdd) return hn::GetLane(hn::SumOfLanes(d, lanes));
  if constexpr (std::is_floating_point_v<hn::TFromD<D>>) {
    if (!hn::AllFalse(d, hn::IsNaN(lanes))) return NAN;
  }
  return hn::GetLane(kOp == kMaximum ? hn::MaxOfLanes(d, lanes) : hn::MinOfLanes(d, lanes));
}

// For a row of at least one vector.
template <Opcode kOp, typename T>
HWY_INLINE T ReduceRow(const T* row, int64_t length) {
  using Join = Arithmetic<kOp>;
  const hn::ScalableTag<T> d;
  const int64_t lanes = hn::Lanes(d);
  auto total = hn::LoadU(d, row);
  int64_t i = lanes;
  // Each step joins four vectors among themselves first, which hides the latency and shortens the chain of
  // roundings.
  for (; i + 4 * lanes <= length; i += 4 * lanes) {
    total = Join::Of(
        total, Join::Of(Join::Of(hn::LoadU(d, row + i), hn::LoadU(d, row + i + lanes)),
                        Join::Of(hn::LoadU(d, row + i + 2 * lanes), hn::LoadU(d, row + i + 3 * lanes))));
  }
  for (; i + lanes <= length; i += lanes) total = Join::Of(total, hn::LoadU(d, row + i));
  if (i < length) {
    const auto overlap = hn::FirstN(d, i + lanes - length);
    total = hn::IfThenElse(overlap, total, Join::Of(total, hn::LoadU(d, row + length - lanes)));
  }
  return ReduceLanes<kOp>(d, total);
}

template <typename T, Opcode kOp>
void ReduceRows(void* out, const void* a, const void*, const void*, int64_t rows, int64_t length) {
  const T* row = static_cast<const T*>(a);
  T* results = static_cast<T*>(out);
  if (length >= hn::Lanes(hn::ScalableTag<T>())) {
    for (int64_t i = 0; i < rows; ++i, row += length) results[i] = ReduceRow<kOp>(row, length);
    return;
  }
  for (int64_t i = 0; i < rows; ++i, row += length) {
    T total = row[0];
    for (int64_t j = 1; j < length; ++j) total = ir::ApplyBinary<kOp>(total, row[j]);
    results[i] = total;
  }
}

template <typename T>
StepFunction RowReductionOf(Opcode opcode) {
  switch (opcode) {
    case kAdd: return ReduceRows<T, kAdd>;
    case kMaximum: return ReduceRows<T, kMaximum>;
    case kMinimum: return ReduceRows<T, kMinimum>;
    default: return nullptr;
  }
}

StepFunction FindRowReduction(Opcode opcode, DType dtype) {
  switch (dtype) {
    case DType::kF32: return RowReductionOf<float>(opcode);
    case DType::kF64: return RowReductionOf<double>(opcode);
    case DType::kI32: return RowReductionOf<int32_t>(opcode);
    case DType::kI64: return RowReductionOf<int64_t>(opcode);
    default: return nullptr;
  }
}

#endif

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

StepFunction VectorStep(const Operation& operation) { return MILLRACE_FOR_TARGET(FindStep)(operation); }

StepFunction PairStep(ir::Opcode inner, ir::Opcode outer, bool swapped) {
  return MILLRACE_FOR_TARGET(FindPair)(inner, outer, swapped);
}

StepFunction RowReduction(ir::Combiner combiner, DType dtype) {
  const StepFunction step = MILLRACE_FOR_TARGET(FindRowReduction)(OpcodeOf(combiner), dtype);
  return step != nullptr ? step : ScalarRowReduction(combiner, dtype);
}

}  // namespace millrace::cpu
#endif

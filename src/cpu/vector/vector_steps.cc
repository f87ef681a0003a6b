#include <algorithm>

#include "cpu/target.h"
#include "cpu/vector/steps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/vector_steps.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

// With one lane, the scalar steps are as good.
StepFunction FindStep(const Operation&) { return nullptr; }
StepFunction FindPair(Opcode, Opcode, bool) { return nullptr; }
#else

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

// Runs a float32 step that branches on its lanes, with zeros for whatever lies after the last element. Stale
// values there could send it down its slow path, and memory checkers would report them.
template <StepFunction kStep, int kOperands>
void WithClearedTail(void* out, const void* a, const void* b, const void* c, int64_t count, int64_t splats) {
  const int64_t whole = count / kBlock * kBlock;
  if (whole > 0) kStep(out, a, b, c, whole, splats);
  if (whole == count) return;
  const void* operands[] = {a, b};
  float tails[kOperands][kBlock] = {};
  for (int i = 0; i < kOperands; ++i) {
    if ((splats >> i & 1) != 0) continue;
    std::copy_n(static_cast<const float*>(operands[i]) + whole, count - whole, tails[i]);
    operands[i] = tails[i];
  }
  kStep(static_cast<float*>(out) + whole, operands[0], operands[1], c, kBlock, splats);
}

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

// For the functions that leave rare lanes to the C library.
template <Opcode... kOps>
StepFunction AmongBranching(Opcode opcode) {
  StepFunction found = nullptr;
  ((found = opcode == kOps ? WithClearedTail < StepOf<float, kOps>(), IsUnary(kOps) ? 1 : 2 > : found), ...);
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

StepFunction Either(StepFunction first, StepFunction second) { return first != nullptr ? first : second; }

StepFunction FindStep(const Operation& operation) {
  const Opcode opcode = operation.opcode;

  if (opcode == kSelect) {
    if (ElementSize(operation.operand) == 4) return Step<Choice, int32_t, int32_t, uint8_t, int32_t, int32_t>;
    if (ElementSize(operation.operand) == 8) return Step<Choice, int64_t, int64_t, uint8_t, int64_t, int64_t>;
    return nullptr;
  }
  switch (operation.operand) {
    case DType::kF32:
      return Either(Either(FloatStep<float>(opcode), Among<float, kErf, kErfc>(opcode)),
                    AmongBranching<kSin, kCos, kTan, kAsin, kAcos, kAtan, kPower, kAtan2>(opcode));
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

template <Opcode kInner>
StepFunction GateWithin(Opcode outer) {
  return outer == kMultiply ? Step<Gate<kInner>, float, float, float, float> : nullptr;
}

StepFunction FindPair(Opcode inner, Opcode outer, bool swapped) {
  switch (inner) {
    case kAdd: return PairWithin<kAdd>(outer, swapped);
    case kSubtract: return PairWithin<kSubtract>(outer, swapped);
    case kMultiply: return PairWithin<kMultiply>(outer, swapped);
    case kNegate: return GateWithin<kNegate>(outer);
    case kLogistic: return GateWithin<kLogistic>(outer);
    case kTanh: return GateWithin<kTanh>(outer);
    case kErfc: return GateWithin<kErfc>(outer);
    default: return nullptr;
  }
}

#endif

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

StepFunction VectorStep(const Operation& operation) {
  if (operation.opcode == ir::Opcode::kConvert || IsComplex(operation.operand))
    return VectorConversion(operation);
  return MILLRACE_FOR_TARGET(FindStep)(operation);
}

StepFunction PairStep(ir::Opcode inner, ir::Opcode outer, bool swapped) {
  return MILLRACE_FOR_TARGET(FindPair)(inner, outer, swapped);
}

}  // namespace millrace::cpu
#endif

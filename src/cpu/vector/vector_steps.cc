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

template <typename T>
constexpr StepFunction kSelection = Step<Choice, T, T, uint8_t, T, T>;

// outer(inner(a, b)).
template <Opcode kInner, Opcode kOuter>
struct FunctionOf {
  static constexpr bool kTakesBundles = Arithmetic<kOuter>::kTakesBundles;

  template <class V>
  static HWY_INLINE V Of(V a, V b) {
    return Arithmetic<kOuter>::Of(Arithmetic<kInner>::Of(a, b));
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
  static constexpr bool kTakesBundles = Arithmetic<kInner>::kTakesBundles;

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

StepFunction ComplexStep(Opcode opcode) {
  switch (opcode) {
    case kAdd: return Step<OfComplex<kAdd>, uint64_t, uint64_t, uint64_t, uint64_t>;
    case kSubtract: return Step<OfComplex<kSubtract>, uint64_t, uint64_t, uint64_t, uint64_t>;
    case kMultiply: return Step<OfComplex<kMultiply>, uint64_t, uint64_t, uint64_t, uint64_t>;
    default: return nullptr;
  }
}

StepFunction Either(StepFunction first, StepFunction second) { return first != nullptr ? first : second; }

StepFunction FindStep(const Operation& operation) {
  const Opcode opcode = operation.opcode;

  if (opcode == kSelect) {
    switch (ElementSize(operation.operand)) {
      case 1: return kSelection<int8_t>;
      case 2: return kSelection<int16_t>;
      case 4: return kSelection<int32_t>;
      case 8: return kSelection<int64_t>;
      default: return nullptr;
    }
  }
  switch (operation.operand) {
    case DType::kF32:
      return Either(Either(FloatStep<float>(opcode), Among<float, kErf, kErfc>(opcode)),
                    AmongBranching<kSin, kCos, kTan, kAsin, kAcos, kAtan, kPower, kAtan2>(opcode));
    case DType::kF64: return FloatStep<double>(opcode);
    case DType::kC64: return ComplexStep(opcode);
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

template <Opcode kInner, Opcode... kOuters>
StepFunction FunctionAmong(Opcode outer) {
  StepFunction found = nullptr;
  ((found = outer == kOuters ? Step<FunctionOf<kInner, kOuters>, float, float, float, float> : found), ...);
  return found;
}

// Those that activations, softmax and normalisation have.
StepFunction FindFunctionOf(Opcode inner, Opcode outer) {
  switch (inner) {
    case kAdd: return FunctionAmong<kAdd, kLogistic, kTanh, kSqrt, kRsqrt>(outer);
    case kSubtract: return FunctionAmong<kSubtract, kExp>(outer);
    case kMultiply: return FunctionAmong<kMultiply, kExp, kErf, kErfc, kTanh>(outer);
    case kDivide: return FunctionAmong<kDivide, kLog>(outer);
    default: return nullptr;
  }
}

StepFunction FindPair(Opcode inner, Opcode outer, bool swapped) {
  if (IsUnary(outer)) return FindFunctionOf(inner, outer);
  switch (inner) {
    case kAdd: return PairWithin<kAdd>(outer, swapped);
    case kSubtract: return PairWithin<kSubtract>(outer, swapped);
    case kMultiply: return PairWithin<kMultiply>(outer, swapped);
    case kNegate: return GateWithin<kNegate>(outer);
    case kLogistic: return GateWithin<kLogistic>(outer);
    case kTanh: return GateWithin<kTanh>(outer);
    case kErfc: return GateWithin<kErfc>(outer);
    case kExp: return GateWithin<kExp>(outer);
    case kSqrt: return GateWithin<kSqrt>(outer);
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
  const ir::Opcode opcode = operation.opcode;
  if (opcode == ir::Opcode::kConvert || (IsComplex(operation.operand) && IsUnary(opcode)))
    return VectorConversion(operation);
  if ((kIntegers | kBools).Has(operation.operand) && opcode != ir::Opcode::kSelect)
    return VectorIntegerStep(operation);
  return MILLRACE_FOR_TARGET(FindStep)(operation);
}

StepFunction PairStep(ir::Opcode inner, ir::Opcode outer, bool swapped) {
  return MILLRACE_FOR_TARGET(FindPair)(inner, outer, swapped);
}

}  // namespace millrace::cpu
#endif

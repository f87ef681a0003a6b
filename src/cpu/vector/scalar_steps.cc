#include "cpu/vector/elements.h"
#include "cpu/vector/steps.h"
#include "ir/scalar.h"

namespace millrace::cpu {
namespace {

using ir::Opcode;

template <typename T>
class Input {
 public:
  Input(const void* data, int64_t splats, int position)
      : data_(static_cast<const T*>(data)), mask_((splats >> position & 1) - 1) {}
  const T& operator[](int64_t index) const { return data_[index & mask_]; }

 private:
  const T* data_;
  int64_t mask_;
};

template <typename T, auto kFunction>
void UnaryLoop(void* out, const void* a, const void*, const void*, int64_t count, int64_t splats) {
  const Input<T> x(a, splats, 0);
  for (int64_t i = 0; i < count; ++i) static_cast<decltype(kFunction(x[0]))*>(out)[i] = kFunction(x[i]);
}

template <typename T, Opcode kOp>
void BinaryLoop(void* out, const void* a, const void* b, const void*, int64_t count, int64_t splats) {
  const Input<T> x(a, splats, 0);
  const Input<T> y(b, splats, 1);
  auto* results = static_cast<decltype(ir::ApplyBinary<kOp>(x[0], y[0]))*>(out);
  for (int64_t i = 0; i < count; ++i) results[i] = ir::ApplyBinary<kOp>(x[i], y[i]);
}

// Most strings differ in their sizes already, which are quick to read.
template <bool kEqual>
void StringLoop(void* out, const void* a, const void* b, const void*, int64_t count, int64_t splats) {
  const Input<TString> x(a, splats, 0);
  const Input<TString> y(b, splats, 1);
  // Padding is usually found by comparing with "".
  if (splats == 2 && y[0].size() == 0) {
    for (int64_t i = 0; i < count; ++i)
      static_cast<bool*>(out)[i] = (static_cast<const TString*>(a)[i].size() == 0) == kEqual;
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    const size_t size = x[i].size();
    static_cast<bool*>(out)[i] = (size == y[i].size() && (size == 0 || x[i] == y[i])) == kEqual;
  }
}

template <typename T>
void SelectLoop(void* out, const void* a, const void* b, const void* c, int64_t count, int64_t splats) {
  const Input<uint8_t> condition(a, splats, 0);
  const Input<T> choices[] = {{c, splats, 2}, {b, splats, 1}};
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(out)[i] = choices[condition[i] != 0 ? 1 : 0][i];
}

template <typename T, Opcode kOp>
constexpr StepFunction LoopOf() {
  if constexpr (!ir::kTakes<kOp, T> || kIsHalf<T>) {
    return nullptr;
  } else if constexpr (IsUnary(kOp)) {
    return UnaryLoop<T, ir::ApplyUnary<kOp, T>>;
  } else {
    return BinaryLoop<T, kOp>;
  }
}

template <typename T>
StepFunction ArithmeticLoop(Opcode opcode) {
#define MILLRACE_LOOP(name, text, dtypes) LoopOf<T, Opcode::k##name>(),
  static constexpr StepFunction kLoops[] = {MILLRACE_UNARY_OPCODES(MILLRACE_LOOP) MILLRACE_BINARY_OPCODES(
      MILLRACE_LOOP) MILLRACE_COMPARE_OPCODES(MILLRACE_LOOP)};
#undef MILLRACE_LOOP
  return kLoops[static_cast<int>(opcode)];
}

StepFunction FindLoop(const Operation& operation) {
  if (operation.opcode == Opcode::kSelect) {
    return DispatchSize(ElementSize(operation.operand), []<typename T>() { return &SelectLoop<T>; });
  }
  if (operation.operand == DType::kString)
    return operation.opcode == Opcode::kEqual ? StringLoop<true> : StringLoop<false>;
  return DispatchPlain(operation.operand, [&]<typename From>() {
    if (operation.opcode != Opcode::kConvert) return ArithmeticLoop<From>(operation.opcode);
    return DispatchPlain(operation.result,
                         []<typename To>() { return &UnaryLoop<From, ConvertElement<To, From>>; });
  });
}

}  // namespace

StepFunction ScalarStep(const Operation& operation) {
  const StepFunction loop = FindLoop(operation);
  Invariant(loop != nullptr, "every elementwise operation has a loop");
  return loop;
}

}  // namespace millrace::cpu

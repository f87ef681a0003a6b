#include "ir/reference/evaluate.h"
#include "ir/scalar.h"

namespace millrace::ir::reference {
namespace {

template <Opcode kOp, typename T>
void Store(const T& a, const T& b, std::byte* out) {
  if constexpr (kTakes<kOp, T> && IsUnary(kOp)) {
    *reinterpret_cast<decltype(ApplyUnary<kOp>(a))*>(out) = ApplyUnary<kOp>(a);
  } else if constexpr (kTakes<kOp, T>) {
    *reinterpret_cast<decltype(ApplyBinary<kOp>(a, b))*>(out) = ApplyBinary<kOp>(a, b);
  }
}

// The switch is inside the loop, so that each type has one loop and not one for each opcode.
template <typename T>
void Apply(Opcode opcode, const T* a, const T* b, const Tensor& result) {
  for (int64_t i = 0; i < result.size(); ++i) {
    std::byte* out = result.bytes() + i * ElementSize(result.dtype());
    switch (opcode) {
#define MILLRACE_CASE(name, text, dtypes) \
  case Opcode::k##name: Store<Opcode::k##name>(a[i], b[i], out); break;
      MILLRACE_UNARY_OPCODES(MILLRACE_CASE)
      MILLRACE_BINARY_OPCODES(MILLRACE_CASE)
      MILLRACE_COMPARE_OPCODES(MILLRACE_CASE)
#undef MILLRACE_CASE
      default: Invariant(false, "arithmetic is unary or binary");
    }
  }
}

}  // namespace

Tensor EvaluateArithmetic(Opcode opcode, DType result, const Tensor& a, const Tensor& b) {
  if (kHalves.Has(a.dtype())) {
    return EvaluateArithmetic(opcode, AccumulatorType(result), a.ConvertedTo(DType::kF32),
                              b.ConvertedTo(DType::kF32))
        .ConvertedTo(result);
  }
  Tensor out(result, a.dims());
  Dispatch<int32_t, int64_t, float, bool, double, int8_t, int16_t, uint8_t, uint16_t, uint32_t, uint64_t,
           Complex64, Complex128, TString>(
      a.dtype(), [&]<typename T>() { Apply<T>(opcode, a.data<T>(), b.data<T>(), out); });
  return out;
}

}  // namespace millrace::ir::reference

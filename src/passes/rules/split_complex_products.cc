#include <algorithm>

#include "passes/rules.h"

namespace millrace::passes {

// Each term is the schoolbook product that multiply gives, so only the order of the sum changes.
Replacement SplitComplexProducts(Value x, const Surroundings& /*around*/) {
  if (!Is(x, Opcode::kDot) || !IsComplex(x.dtype())) return {};
  // Taking the operands apart must cost little beside their product.
  constexpr int64_t kLeastSide = 8;
  const Value a = x.operand(0);
  const Value b = x.operand(1);
  if (std::min({x.dim(-2), x.dim(-1), a.dim(-1)}) < kLeastSide) return {};
  return Complex(MatMul(Real(a), Real(b)) - MatMul(Imag(a), Imag(b)),
                 MatMul(Real(a), Imag(b)) + MatMul(Imag(a), Real(b)));
}

}  // namespace millrace::passes

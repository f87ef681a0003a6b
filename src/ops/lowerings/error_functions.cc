// The error function and its relatives.

#include <numbers>

#include "ops/lowerings/elementwise.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

constexpr double kHalfRootPi = 0.5 / std::numbers::inv_sqrtpi;

// Within 4e-4. The tail is formula 26.2.23 of Abramowitz and Stegun.
Value EstimateInverseErf(Value y, Value complement) {
  const Value t = Sqrt(-2 * Log(0.5 * complement));
  const Value quantile =
      t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  return Select(y < 0.1, y * kHalfRootPi, quantile * (1 / std::numbers::sqrt2));
}

// The x >= 0 with erf(x) = y. `complement` is 1 - y, given apart because the tail needs all its digits.
Value InverseErf(Value y, Value complement) {
  Value x = EstimateInverseErf(y, complement);
  // Each step of Halley's method triples the number of right digits.
  for (int steps = y.dtype() == DType::kF64 ? 2 : 1; steps > 0; --steps) {
    const Value newton = Select(y < 0.5, Erf(x) - y, complement - Erfc(x)) * kHalfRootPi * Exp(x * x);
    x = x - newton / (1 + x * newton);
  }
  return Select(Equal(complement, 0), kInfinity, x);
}

Value Erfinv(Value y) { return Sign(y) * InverseErf(Abs(y), 1 - Abs(y)); }

Value Ndtri(Value p) {
  const Value y = 2 * p - 1;
  return Sign(y) * std::numbers::sqrt2 * InverseErf(Abs(y), 2 * Minimum(p, 1 - p));
}

const Registration kOps([](Registry& r) {
  r.Lower("Erf", UnaryOp<Opcode::kErf>);
  r.Lower("Erfc", UnaryOp<Opcode::kErfc>);
  r.Lower("Erfinv", UnaryFormula<Erfinv>);
  r.Lower("Ndtri", UnaryFormula<Ndtri>);
});

}  // namespace
}  // namespace millrace::ops

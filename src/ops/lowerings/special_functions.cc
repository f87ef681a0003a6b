// The special functions that a fixed number of steps gives in full precision.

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

// 1 + c1 x + ... + cn x^n, where ck is ratio(1) ... ratio(k).
Value PowerSeries(Value x, int terms, double (*ratio)(double k)) {
  std::vector<double> coefficients = {1};
  for (int k = 1; k <= terms; ++k) coefficients.push_back(coefficients.back() * ratio(k));
  Value sum = x * coefficients[terms];
  for (int k = terms - 1; k > 0; --k) sum = (sum + coefficients[k]) * x;
  return sum + 1;
}

// The asymptotic series is good to e^-2x at best, so it takes over where that is below the dtype's precision.
// The numbers of terms are those that each series needs at that point.
template <int kOrder>
Value ScaledBesselI(Value x) {
  const bool is_double = x.dtype() == DType::kF64;
  const Value size = Abs(x);
  const Value near =
      PowerSeries(0.25 * x * x, is_double ? 36 : 16, [](double k) { return 1 / (k * (k + kOrder)); });
  const Value far = PowerSeries(1 / size, is_double ? 26 : 10,
                                [](double k) { return ((2 * k - 1) * (2 * k - 1) - 4 * kOrder) / (8 * k); });
  const Value is_far = size > (is_double ? 20 : 9);
  const Value value =
      Select(is_far, far * Rsqrt(size) * (1 / std::sqrt(2 * std::numbers::pi)), near * Exp(-size));
  return kOrder == 0 ? value : value * Select(is_far, Sign(x), 0.5 * x);
}

template <int kOrder>
Value BesselI(Value x) {
  return ScaledBesselI<kOrder>(x) * Exp(Abs(x));
}

const Registration kOps([](Registry& r) {
  r.Lower("Erf", UnaryOp<Opcode::kErf>);
  r.Lower("Erfc", UnaryOp<Opcode::kErfc>);
  r.Lower("Erfinv", UnaryFormula<Erfinv>);
  r.Lower("Ndtri", UnaryFormula<Ndtri>);
  r.Lower("BesselI0", UnaryFormula<BesselI<0>>);
  r.Lower("BesselI1", UnaryFormula<BesselI<1>>);
  r.Lower("BesselI0e", UnaryFormula<ScaledBesselI<0>>);
  r.Lower("BesselI1e", UnaryFormula<ScaledBesselI<1>>);
});

}  // namespace
}  // namespace millrace::ops

// Special functions whose series take a varying number of terms. All are computed in double.

#include <array>
#include <cmath>
#include <numbers>

#include "ops/host_context.h"
#include "ops/kernels/broadcasting.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

using std::numbers::pi;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
// The incomplete gamma and beta functions need about 9 sqrt(a) terms, so this serves a up to 1e8.
constexpr int kMostTerms = 100'000;
// B2, B4, ..., B14.
constexpr double kBernoulli[] = {1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};

// std::lgamma writes a global.
double LogGamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

bool IsWhole(double x) { return x == std::floor(x); }

double Digamma(double x) {
  if (x <= 0 && IsWhole(x)) return kNan;
  double sum = 0;
  if (x < 0) {
    sum = -pi / std::tan(pi * (x - std::round(x)));
    x = 1 - x;
  }
  // From 10 on, the asymptotic series is good to the last digit. The reciprocals on the way there are added
  // as one fraction, to spare divisions.
  double numerator = 0;
  double denominator = 1;
  for (; x < 10; ++x) {
    numerator = numerator * x + denominator;
    denominator *= x;
  }
  const double inverse = 1 / x;
  double series = 0;
#pragma GCC unroll 8
  for (int k = std::ssize(kBernoulli); k > 0; --k)
    series = (series + kBernoulli[k - 1] / (2 * k)) * (inverse * inverse);
  return sum - numerator / denominator + std::log(x) - 0.5 * inverse - series;
}

// Hurwitz's zeta: the first terms as they are, and the rest by the Euler-Maclaurin formula.
double Zeta(double s, double q) {
  if (s == 1) return kInfinity;
  if (!(s > 1) || (q <= 0 && !IsWhole(s)) || q < -kMostTerms) return kNan;
  if (q <= 0 && IsWhole(q)) return IsWhole(s / 2) ? kInfinity : kNan;
  double sum = 0;
  for (int terms = 0; terms < 12 || q < 12; ++terms, ++q) sum += std::pow(q, -s);
  const double next = std::pow(q, -s);
  sum += std::pow(q, 1 - s) / (s - 1) + next / 2;
  if (next == 0) return sum;
  double factor = next * s / (2 * q);
  int order = 2;
  for (const double bernoulli : kBernoulli) {
    sum += bernoulli * factor;
    factor *= (s + order - 1) * (s + order) / ((order + 1) * (order + 2) * q * q);
    order += 2;
  }
  return sum;
}

double Polygamma(double n, double x) {
  if (n < 0 || !IsWhole(n)) return kNan;
  if (n == 0) return Digamma(x);
  return (IsWhole(n / 2) ? -1 : 1) * std::tgamma(n + 1) * Zeta(n + 1, x);
}

// b0 + a1 / (b1 + a2 / (b2 + ...)) by Lentz's method, where terms(n) gives {an, bn}.
template <typename Number, typename Terms>
Number ContinuedFraction(Number first, const Terms& terms) {
  const auto nonzero = [](Number x) { return x == 0.0 ? Number(1e-150) : x; };
  Number value = nonzero(first);
  Number numerators = value;
  Number denominators = 0;
  for (int n = 1; n < kMostTerms; ++n) {
    const auto [a, b] = terms(static_cast<double>(n));
    denominators = 1.0 / nonzero(b + a * denominators);
    numerators = nonzero(b + a / numerators);
    const Number before = std::exchange(value, value * numerators * denominators);
    // The imaginary part, where there is one, is a derivative, and has to settle too.
    const bool has_settled =
        !(std::abs(std::real(value - before)) > 2 * kEpsilon * std::abs(std::real(value))) &&
        !(std::abs(std::imag(value - before)) > 8 * kEpsilon * std::abs(std::imag(value)));
    if (has_settled) break;
  }
  return value;
}

// The incomplete gamma function is x^a e^-x / Gamma(a) times a sum. Below the peak that gives the lower part,
// and above it the upper part.
bool IsBelowPeak(double a, double x) { return x < a + 1; }
double GammaFactor(double a, double x) { return std::exp(a * std::log(x) - x - LogGamma(a)); }

template <typename Number>
Number GammaSum(Number a, double x) {
  if (!IsBelowPeak(std::real(a), x)) {
    return 1.0 / ContinuedFraction<Number>(
                     x + 1 - a, [&](double n) { return std::pair(n * (a - n), x + 2 * n + 1 - a); });
  }
  Number term = 1.0 / a;
  Number sum = term;
  for (int n = 1; n < kMostTerms && std::real(term) > kEpsilon * std::real(sum); ++n) {
    term *= x / (a + static_cast<double>(n));
    sum += term;
  }
  return sum;
}

double IncompleteGamma(double a, double x, bool lower) {
  if (!(a > 0 && x >= 0)) return kNan;
  const double part = x == 0 || std::isinf(x) || std::isinf(a) ? 0 : GammaFactor(a, x) * GammaSum(a, x);
  return IsBelowPeak(a, x) == lower ? part : 1 - part;
}
double Igamma(double a, double x) { return x == 0 ? 0 : IncompleteGamma(a, x, true); }
double Igammac(double a, double x) { return IncompleteGamma(a, x, false); }

// d Igamma / da without the GammaFactor. A tiny imaginary step in a gives the sum's derivative exactly.
double GammaSlope(double a, double x) {
  constexpr double kStep = 1e-30;
  if (x == 0) return 0;
  if (!(a > 0 && x > 0)) return kNan;
  const Complex128 sum = GammaSum(Complex128(a, kStep), x);
  return (IsBelowPeak(a, x) ? 1 : -1) * (sum.imag() / kStep + sum.real() * (std::log(x) - Digamma(a)));
}
double IgammaGradA(double a, double x) { return x == 0 ? 0 : GammaSlope(a, x) * GammaFactor(a, x); }
double RandomGammaGrad(double a, double x) { return -GammaSlope(a, x) * x; }

double Betainc(double a, double b, double x) {
  if (!(a > 0 && b > 0 && x >= 0 && x <= 1)) return kNan;
  if (x == 0 || x == 1) return x;
  const double factor =
      std::exp(LogGamma(a + b) - LogGamma(a) - LogGamma(b) + a * std::log(x) + b * std::log1p(-x));
  // The fraction converges quickly only below the mean.
  const bool is_mirrored = x > (a + 1) / (a + b + 2);
  if (is_mirrored) {
    std::swap(a, b);
    x = 1 - x;
  }
  const double fraction = ContinuedFraction(1.0, [&](double n) {
    const double m = std::floor(n / 2);
    return std::pair((n == 2 * m ? m * (b - m) : -(a + m) * (a + b + m)) * x / ((a + n - 1) * (a + n)), 1.0);
  });
  const double part = factor / (a * fraction);
  return is_mirrored ? 1 - part : part;
}

// The integral of exp(-x (cosh t - 1)) cosh(order t) over t > 0, where the trapezoid rule converges
// exponentially.
template <int kOrder>
double ScaledBesselK(double x) {
  if (!(x > 0) || std::isinf(x)) return x == 0 ? kInfinity : x > 0 ? 0 : kNan;
  const double step = std::min(0.2, 0.5 / std::sqrt(x));
  double sum = 0.5;
  double term = 1;
  for (double k = 1; term > kEpsilon * sum; ++k) {
    const double half_sinh = std::sinh(k * step / 2);
    const double cosh_minus_one = 2 * half_sinh * half_sinh;
    term = std::exp(-x * cosh_minus_one) * (kOrder == 1 ? 1 + cosh_minus_one : 1);
    sum += term;
  }
  return sum * step;
}

template <int kOrder>
double BesselK(double x) {
  return ScaledBesselK<kOrder>(x) * std::exp(-x);
}
template <int kOrder>
double BesselJ(double x) {
  return jn(kOrder, x);
}
template <int kOrder>
double BesselY(double x) {
  return yn(kOrder, x);
}

using Arguments = std::array<double, 3>;

Tensor MapElements(const HostContext& op, double (*function)(const Arguments&)) {
  constexpr int64_t kElementsPerTask = 1024;  // Some 50 microseconds.
  Dims dims;
  for (int i = 0; i < op.num_inputs(); ++i) dims = BroadcastDims(dims, op.Input(i).dims());
  std::vector<Tensor> inputs(op.num_inputs());
  for (int i = 0; i < op.num_inputs(); ++i) inputs[i] = Stretched(op.Input(i).ConvertedTo(DType::kF64), dims);
  const Tensor result(DType::kF64, dims);
  op.run().workers.ForRanges(result.size(), kElementsPerTask, [&](int64_t first, int64_t last) {
    op.run().cancellation.ThrowIfStopped();
    Arguments arguments = {};
    for (int64_t element = first; element < last; ++element) {
      for (size_t i = 0; i < inputs.size(); ++i) arguments[i] = inputs[i].data<double>()[element];
      result.data<double>()[element] = function(arguments);
    }
  });
  return result.ConvertedTo(op.Input(0).dtype());
}

template <double (*kFunction)(double)>
Tensor OfOne(HostContext& op) {
  return MapElements(op, [](const Arguments& x) { return kFunction(x[0]); });
}

template <double (*kFunction)(double, double)>
Tensor OfTwo(HostContext& op) {
  return MapElements(op, [](const Arguments& x) { return kFunction(x[0], x[1]); });
}

Tensor BetaincOp(HostContext& op) {
  Dims dims;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.Input(i).rank() == 0) continue;
    Require(dims.empty() || dims == op.Input(i).dims(),
            "a, b and x must be scalars or of one shape, got {} and {}", dims, op.Input(i).dims());
    dims = op.Input(i).dims();
  }
  return MapElements(op, [](const Arguments& x) { return Betainc(x[0], x[1], x[2]); });
}

const Registration kOps([](Registry& r) {
  const auto add = [&](const char* name, Tensor (*kernel)(HostContext&)) {
    r.Host(name, kernel).Shape(BroadcastShape);
  };
  add("Digamma", OfOne<Digamma>);
  add("Polygamma", OfTwo<Polygamma>);
  add("Zeta", OfTwo<Zeta>);
  add("Igamma", OfTwo<Igamma>);
  add("Igammac", OfTwo<Igammac>);
  add("IgammaGradA", OfTwo<IgammaGradA>);
  add("RandomGammaGrad", OfTwo<RandomGammaGrad>);
  add("Betainc", BetaincOp);
  add("BesselK0", OfOne<BesselK<0>>);
  add("BesselK1", OfOne<BesselK<1>>);
  add("BesselK0e", OfOne<ScaledBesselK<0>>);
  add("BesselK1e", OfOne<ScaledBesselK<1>>);
  add("BesselJ0", OfOne<BesselJ<0>>);
  add("BesselJ1", OfOne<BesselJ<1>>);
  add("BesselY0", OfOne<BesselY<0>>);
  add("BesselY1", OfOne<BesselY<1>>);
});

}  // namespace
}  // namespace millrace::ops

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "cpu/harness.h"
#include "cpu/vector/steps.h"
#include "support/random.h"
#include "support/tensors.h"

namespace millrace::testing {
namespace {

using ir::Opcode;

struct Function {
  Opcode opcode;
  long double (*exact)(long double);
  double most_ulps;
};

constexpr Function kFunctions[] = {
    {Opcode::kExp, expl, 2},
    {Opcode::kExpm1, expm1l, 2.5},
    {Opcode::kLog, logl, 1.5},
    {Opcode::kLog1p, log1pl, 2},
    {Opcode::kLogistic, [](long double x) { return 1 / (1 + expl(-x)); }, 3},
    {Opcode::kTanh, tanhl, 3.5},
    {Opcode::kRsqrt, [](long double x) { return 1 / sqrtl(x); }, 2},
    {Opcode::kSin, sinl, 2.5},
    {Opcode::kCos, cosl, 2.5},
    {Opcode::kTan, tanl, 4},
    {Opcode::kAsin, asinl, 4},
    {Opcode::kAcos, acosl, 4},
    {Opcode::kAtan, atanl, 3},
    {Opcode::kErf, erfl, 7},
    {Opcode::kErfc, erfcl, 8},
};

// Every binade of both signs, a close sweep of where the functions bend, and the special values.
template <typename T>
std::vector<T> Arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0, 1, 2, Limits::infinity(), Limits::quiet_NaN(), Limits::max(), Limits::min()};
  Random random(3);
  const auto fraction = [&] { return static_cast<T>(random.Between(0, int64_t{1} << 53)) / T(0x1p53); };
  for (int i = 0; i < 3000; ++i) {
    values.push_back(
        std::ldexp(1 + fraction(), random.Between(Limits::min_exponent, Limits::max_exponent - 2)));
    for (const T range : {1, 10, 100, 800, 20000}) values.push_back(range * fraction());
    values.push_back(static_cast<T>(i * M_PI_2));
  }
  for (size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  return values;
}

template <typename T>
double UlpsBetween(T got, long double exact) {
  using Limits = std::numeric_limits<T>;
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded) || std::isnan(got)) return std::isnan(rounded) == std::isnan(got) ? 0 : HUGE_VAL;
  if (std::signbit(got) != std::signbit(rounded)) return HUGE_VAL;
  if (std::isinf(rounded) || exact == 0) return got == rounded ? 0 : HUGE_VAL;
  if (got == 0 && std::abs(exact) < 2 * Limits::min()) return 0;  // Flushed.
  return static_cast<double>(std::abs(got - exact) /
                             std::ldexp(1.0L, std::ilogb(exact) + 1 - Limits::digits));
}

template <typename T>
void ExpectAccuracy(const Function& function) {
  const std::vector<T> values = Arguments<T>();
  const std::vector<Tensor> arguments = {Tensor::Vector(values)};
  std::vector<long double> exact;
  for (const T x : values) exact.push_back(function.exact(x));
  const auto computation =
      Trace(arguments, [&](const ir::Values& x) { return ir::Values{Unary(function.opcode, x[0])}; });
  ForEachTarget([&] {
    const Tensor results = LowerAndRun(computation, arguments)[0];
    std::pair<double, T> worst = {0, 0};
    for (size_t i = 0; i < values.size(); ++i)
      worst = std::max(worst, {UlpsBetween(results.data<T>()[i], exact[i]), values[i]});
    EXPECT_LE(worst.first, function.most_ulps) << InfoOf(function.opcode).text << " at " << worst.second;
  });
}

TEST(VectorMath, Float32IsWithinAFewUlps) {
  for (const Function& function : kFunctions) ExpectAccuracy<float>(function);
}

TEST(VectorMath, Float64IsWithinAFewUlps) {
  for (const Function& function : kFunctions) ExpectAccuracy<double>(function);
}

TEST(VectorMath, PowerIsWithinAnUlp) {
  std::vector<float> bases;
  std::vector<float> exponents;
  const std::vector<float> values = Arguments<float>();
  for (size_t i = 0; i < values.size(); i += i < 7 || i + 8 > values.size() ? 1 : 11) {
    for (const float y :
         {0.F, -0.F, 1.F, -1.F, 2.F, 3.F, -3.F, 0.5F, -2.7F, 31.F, 200.5F, 1e9F, INFINITY, -INFINITY, NAN}) {
      bases.push_back(values[i]);
      exponents.push_back(y);
    }
  }
  const std::vector<Tensor> arguments = {Tensor::Vector(bases), Tensor::Vector(exponents)};
  const auto computation =
      Trace(arguments, [](const ir::Values& x) { return ir::Values{Power(x[0], x[1])}; });
  ForEachTarget([&] {
    const Tensor results = LowerAndRun(computation, arguments)[0];
    for (size_t i = 0; i < bases.size(); ++i) {
      ASSERT_LE(UlpsBetween(results.data<float>()[i], std::pow(double{bases[i]}, double{exponents[i]})), 1)
          << bases[i] << " to the power " << exponents[i];
    }
  });
}

TEST(VectorMath, ConversionsMatchTheScalarOnes) {
  std::vector<uint16_t> patterns(1 << 16);
  std::iota(patterns.begin(), patterns.end(), 0);
  std::vector<float> floats = Arguments<float>();
  // Halfway between two float16s, and between two bfloat16s.
  for (int i = 0; i < 64; ++i) floats.insert(floats.end(), {1 + i * 0x1p-11F, 1 + i * 0x1p-8F, i * 0x1p-25F});
  ExpectAgreement(
      {Tensor::Vector(patterns), Tensor::Vector(floats)},
      [](const ir::Values& x) {
        ir::Values results = {Cast(Bitcast(x[0], DType::kF16), DType::kF32),
                              Cast(Bitcast(x[0], DType::kBF16), DType::kF32)};
        for (const DType dtype : {DType::kF16, DType::kBF16, DType::kU8, DType::kI8, DType::kI32})
          results.push_back(Cast(x[1], dtype));
        return results;
      },
      0);
}

TEST(VectorMath, AnglesAndSizesOfPointsAreRightOnTheAxesAndAtInfinity) {
  const Tensor values = Literal("f32[10]", "{0, -0, 1, -1, 0.3, -7, 3e38, inf, -inf, nan}");
  ExpectAgreement(
      {values},
      [](const ir::Values& x) {
        const ir::Value y = ExpandDims(x[0], 1);
        return ir::Values{Atan2(y, x[0]), Abs(Complex(x[0], y))};
      },
      3e-7);
}

TEST(VectorMath, StepsThatBranchIgnoreWhatFollowsTheLastElement) {
  ForEachTarget([] {
    for (const Opcode opcode : {Opcode::kSin, Opcode::kAcos, Opcode::kAtan2, Opcode::kPower}) {
      const cpu::StepFunction step = cpu::VectorStep({opcode, DType::kF32, DType::kF32});
      if (step == nullptr) continue;
      std::vector<float> values(cpu::kBlock + 3, 0.5F);
      values.resize(2 * cpu::kBlock, NAN);
      step(values.data(), values.data(), values.data(), nullptr, cpu::kBlock + 3, 0);
      EXPECT_EQ(values[cpu::kBlock + 2], values[0]);
      EXPECT_FALSE(std::isnan(values.back()));
    }
  });
}

TEST(VectorMath, GivesTheSameBitsFusedOrAloneAndInAnyLane) {
  const std::vector<Tensor> arguments = {Random(5).Elements({DType::kF32, {101}}, true)};
  const std::vector<std::function<ir::Value(ir::Value, ir::Value)>> steps = {
      [](ir::Value y, ir::Value x) { return y * x; },     [](ir::Value y, ir::Value) { return y + 0.1; },
      [](ir::Value y, ir::Value) { return Logistic(y); }, [](ir::Value y, ir::Value x) { return x * y; },
      [](ir::Value y, ir::Value) { return y - 0.3; },     [](ir::Value y, ir::Value x) { return x / y; },
      [](ir::Value y, ir::Value) { return Sin(y); }};
  ForEachTarget([&] {
    const Tensor fused = LowerAndRun(Trace(arguments,
                                           [&](const ir::Values& x) {
                                             ir::Value y = x[0];
                                             for (const auto& step : steps) y = step(y, x[0]);
                                             return ir::Values{y};
                                           }),
                                     arguments)[0];
    for (int64_t i = 0; i < fused.size(); ++i) {
      std::vector<Tensor> one(2, arguments[0].Row(i));
      for (const auto& step : steps) {
        one[0] = LowerAndRun(Trace(one, [&](const ir::Values& x) { return ir::Values{step(x[0], x[1])}; }),
                             one)[0];
      }
      EXPECT_TRUE(TensorsAgree(one[0], fused.Row(i), {}));
    }
  });
}

}  // namespace
}  // namespace millrace::testing

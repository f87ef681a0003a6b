#include <gtest/gtest.h>

#include "passes/rules.h"
#include "support/expect_rewrite.h"

namespace millrace::passes {
namespace {

using namespace millrace::testing;

std::string WithNumber(std::string_view opcode, std::string_view number, std::string_view dtype = "f32") {
  return fmt::format("main {{ x = {0}[] parameter(0)  c = {0}[] constant({1})  y = {0}[] {2}(x, c) }}", dtype,
                     number, opcode);
}

TEST(SimplifyArithmetic, NeutralOperandsGo) {
  for (const auto& [opcode, number] : {std::pair{"multiply", "1"},
                                       {"divide", "1"},
                                       {"power", "1"},
                                       {"add", "-0"},
                                       {"subtract", "0"},
                                       {"maximum", "-inf"}}) {
    ExpectRewrite(SimplifyArithmetic, WithNumber(opcode, number), "main { x = f32[] parameter(0) }");
  }
  ExpectRewrite(SimplifyArithmetic, WithNumber("add", "0", "s32"), "main { x = s32[] parameter(0) }");
  ExpectRewrite(SimplifyArithmetic, WithNumber("multiply", "0", "s32"),
                "main { x = s32[] parameter(0)  c = s32[] constant(0) }");
}

TEST(SimplifyArithmetic, NanAndSignedZeroSurvive) {
  ExpectNoRewrite(SimplifyArithmetic, WithNumber("multiply", "0"));
  ExpectNoRewrite(SimplifyArithmetic, WithNumber("add", "0"));
  ExpectNoRewrite(SimplifyArithmetic, WithNumber("subtract", "-0"));
  ExpectNoRewrite(SimplifyArithmetic, WithNumber("multiply", "(1, 0)", "c64"));
  ExpectNoRewrite(SimplifyArithmetic, "main { x = f32[] parameter(0)  y = f32[] subtract(x, x) }");
}

TEST(SimplifyArithmetic, OnlyExactReciprocalsAreUsed) {
  ExpectRewrite(SimplifyArithmetic, WithNumber("divide", "-8"), WithNumber("multiply", "-0.125"));
  ExpectNoRewrite(SimplifyArithmetic, WithNumber("divide", "3"));
  ExpectNoRewrite(SimplifyArithmetic, WithNumber("divide", "2", "s32"));
}

TEST(SimplifyArithmetic, PowersGetCheaper) {
  ExpectRewrite(SimplifyArithmetic, WithNumber("power", "2"),
                "main { x = f32[] parameter(0)  y = f32[] multiply(x, x) }");
  ExpectRewrite(SimplifyArithmetic, WithNumber("power", "0.5"), R"(
    after {
      x = f32[] parameter(0)
      low = f32[] constant(-inf)
      high = f32[] constant(inf)
      is_low = pred[] compare(x, low), direction=EQ
      root = f32[] sqrt(x)
      positive = f32[] abs(root)
      y = f32[] select(is_low, high, positive)
    })");
  ExpectNoRewrite(SimplifyArithmetic, WithNumber("power", "2.5"));
}

TEST(SimplifyArithmetic, SelectOnAConstant) {
  const auto select = [](std::string_view condition) {
    return fmt::format(
        "main {{ a = f32[2] parameter(0)  b = f32[2] parameter(1)  c = pred[2] constant({})"
        "  y = f32[2] select(c, a, b) }}",
        condition);
  };
  ExpectRewrite(SimplifyArithmetic, select("{0, 0}"),
                "main { a = f32[2] parameter(0)  b = f32[2] parameter(1) }");
  ExpectNoRewrite(SimplifyArithmetic, select("{0, 1}"));
}

std::string Conversions(std::string_view from, std::string_view through, std::string_view to) {
  return fmt::format("main {{ x = {}[9] parameter(0)  y = {}[9] convert(x)  z = {}[9] convert(y) }}", from,
                     through, to);
}

TEST(MergeConversions, SkipsAWiderMiddle) {
  ExpectRewrite(MergeConversions, Conversions("f16", "f32", "f16"), "main { x = f16[9] parameter(0) }");
  ExpectRewrite(MergeConversions, Conversions("u8", "s32", "f32"),
                "main { x = u8[9] parameter(0)  z = f32[9] convert(x) }");
}

TEST(MergeConversions, KeepsOneThatRoundsOrWraps) {
  ExpectNoRewrite(MergeConversions, Conversions("f32", "f16", "f32"));
  ExpectNoRewrite(MergeConversions, Conversions("s8", "u32", "s64"));
  ExpectNoRewrite(MergeConversions, Conversions("u32", "f64", "s32"));
}

TEST(DelayBroadcasts, WorksOnTheSmallOperands) {
  const auto sum = [](int axis) {
    return fmt::format(R"(
      before {{
        a = f32[3] parameter(0)
        b = f32[3] parameter(1)
        wide_a = f32[3,3] broadcast(a), dimensions={{1}}
        wide_b = f32[3,3] broadcast(b), dimensions={{{}}}
        sum = f32[3,3] add(wide_a, wide_b)
      }})",
                       axis);
  };
  ExpectRewrite(DelayBroadcasts, sum(1), R"(
    after {
      a = f32[3] parameter(0)
      b = f32[3] parameter(1)
      sum = f32[3] add(a, b)
      wide = f32[3,3] broadcast(sum), dimensions={1}
    })");
  ExpectNoRewrite(DelayBroadcasts, sum(0));
}

TEST(DropEmptyWork, ReadsNothing) {
  ExpectRewrite(DropEmptyWork, R"(
    before {
      none = f32[0,2] parameter(0)
      some = f32[1,2] parameter(1)
      most = f32[2] reduce(none), dimensions={0}, combiner=maximum
      both = f32[1,2] concatenate(none, some), dimensions={0}
      ROOT all = (f32[2], f32[1,2]) tuple(most, both)
    })",
                R"(
    after {
      none = f32[0,2] parameter(0)
      some = f32[1,2] parameter(1)
      low = f32[] constant(-inf)
      most = f32[2] broadcast(low), dimensions={}
      ROOT all = (f32[2], f32[1,2]) tuple(most, some)
    })");
  ExpectNoRewrite(DropEmptyWork,
                  "main { x = f32[1] parameter(0)  y = f32[] reduce(x), dimensions={0}, combiner=add }");
}

TEST(SimplifyArithmetic, AConstantFactorTakesOverANegation) {
  ExpectRewrite(
      SimplifyArithmetic,
      "main { x = f32[] parameter(0)  n = f32[] negate(x)  c = f32[] constant(0)  y = f32[] multiply(n, c) }",
      WithNumber("multiply", "-0"));
}

TEST(SimplifyArithmetic, OnlyAnUnsignedDivisionIsAShift) {
  ExpectRewrite(SimplifyArithmetic, WithNumber("divide", "8", "u32"),
                WithNumber("shift-right-logical", "3", "u32"));
  ExpectNoRewrite(SimplifyArithmetic, WithNumber("divide", "8", "s32"));
  ExpectNoRewrite(SimplifyArithmetic, WithNumber("divide", "6", "u32"));
}

TEST(PoolBeforeMixing, NeedsASumAndFiniteWeights) {
  const auto pooled = [](std::string_view weight, std::string_view combiner) {
    return fmt::format(R"(main {{
      x = f32[1,4,2] parameter(0)
      w = f32[1,2,1] constant({{{{{{2}}, {{{}}}}}}})
      mixed = f32[1,4,1] convolution(x, w), window={{size=1}}, feature_group_count=1
      y = f32[1,2,1] reduce-window(mixed), window={{size=1x2x1 stride=1x2x1}}, combiner={}
    }})",
                       weight, combiner);
  };
  ExpectRewrite(PoolBeforeMixing, pooled("3", "add"), R"(main {
      x = f32[1,4,2] parameter(0)
      w = f32[1,2,1] constant({{{2}, {3}}})
      sums = f32[1,2,2] reduce-window(x), window={size=1x2x1 stride=1x2x1}, combiner=add
      y = f32[1,2,1] convolution(sums, w), window={size=1}, feature_group_count=1
    })");
  ExpectNoRewrite(PoolBeforeMixing, pooled("inf", "add"));
  ExpectNoRewrite(PoolBeforeMixing, pooled("3", "maximum"));
}

TEST(SplitComplexProducts, LeavesThinOnes) {
  ExpectRewrite(SplitComplexProducts,
                "main { a = c64[8,8] parameter(0)  b = c64[8,8] parameter(1)  y = c64[8,8] dot(a, b) }",
                R"(main {
      a = c64[8,8] parameter(0)  b = c64[8,8] parameter(1)
      ar = f32[8,8] real(a)  ai = f32[8,8] imag(a)  br = f32[8,8] real(b)  bi = f32[8,8] imag(b)
      rr = f32[8,8] dot(ar, br)  ii = f32[8,8] dot(ai, bi)  ri = f32[8,8] dot(ar, bi)  ir = f32[8,8] dot(ai, br)
      re = f32[8,8] subtract(rr, ii)  im = f32[8,8] add(ri, ir)
      y = c64[8,8] complex(re, im)
    })");
  ExpectNoRewrite(SplitComplexProducts,
                  "main { a = c64[8,8] parameter(0)  b = c64[8,1] parameter(1)  y = c64[8,1] dot(a, b) }");
}

TEST(DropTrueChecks, KeepsOneThatFails) {
  const auto check = [](std::string_view verdicts) {
    return fmt::format(R"(main {{ ROOT x = f32[] parameter(0)  c = pred[2] constant({})
                                  guard = () check(c), code=INTERNAL, message="no" }})",
                       verdicts);
  };
  ExpectRewrite(DropTrueChecks, check("{1, 1}"), "main { x = f32[] parameter(0) }");
  ExpectNoRewrite(DropTrueChecks, check("{1, 0}"));
}

TEST(EvaluateSmall, LeavesLargeWorkAndBroadcasts) {
  ExpectRewrite(EvaluateSmall, "main { i = s32[3] iota(), iota_dimension=0  y = s32[3] multiply(i, i) }",
                "main { y = s32[3] constant({0, 1, 4}) }");
  ExpectNoRewrite(EvaluateSmall,
                  "main { i = s32[999] iota(), iota_dimension=0  y = s32[999] multiply(i, i) }");
  ExpectNoRewrite(EvaluateSmall, "main { c = s32[] constant(1)  y = s32[3] broadcast(c), dimensions={} }");
}

}  // namespace
}  // namespace millrace::passes

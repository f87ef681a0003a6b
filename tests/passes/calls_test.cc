#include <gtest/gtest.h>

#include "passes/rules.h"
#include "support/expect_rewrite.h"

namespace millrace::passes {
namespace {

using namespace millrace::testing;

ir::ComputationPtr OptimizeFully(const ir::ComputationPtr& computation) { return Optimize(computation); }

// The callees `test` and `body` of a loop that counts i up to `end`. Both take i and then `parameters`, and
// the body has `next` for i + 1.
std::string Counting(int end, std::string_view parameters, std::string_view body) {
  return fmt::format(R"(
    test {{ i = s32[] parameter(0)  {0}  end = s32[] constant({1})  go = pred[] compare(i, end), direction=LT }}
    body {{ i = s32[] parameter(0)  {0}  one = s32[] constant(1)  next = s32[] add(i, one)  {2} }})",
                     parameters, end, body);
}

TEST(TrimCalls, DropsDeadStateAndCopiesConstantsIn) {
  const std::string trimmed = Counting(3, "x = f32[] parameter(1)  same = f32[] parameter(2)", R"(
      scale = f32[] constant(3)  scaled = f32[] multiply(x, scale)  y = f32[] add(scaled, same)
      ROOT all = (s32[], f32[]) tuple(next, y))") +
                              R"(
    ENTRY after {
      a = f32[] parameter(0)
      zero = s32[] constant(0)
      loop = (s32[], f32[]) while(zero, a, a), condition=test, body=body
      y = f32[] get-tuple-element(loop), index=1
      ROOT all = (f32[], f32[]) tuple(y, a)
    })";
  ExpectRewrite(TrimCalls,
                Counting(3,
                         "same = f32[] parameter(1)  dead = f32[] parameter(2)  x = f32[] parameter(3)  "
                         "scale = f32[] parameter(4)",
                         R"(
      more = f32[] add(dead, x)  scaled = f32[] multiply(x, scale)  y = f32[] add(scaled, same)
      ROOT all = (s32[], f32[], f32[], f32[]) tuple(next, same, more, y))") +
                    R"(
    ENTRY before {
      a = f32[] parameter(0)
      zero = s32[] constant(0)
      scale = f32[] constant(3)
      loop = (s32[], f32[], f32[], f32[]) while(zero, a, a, a, scale), condition=test, body=body
      same = f32[] get-tuple-element(loop), index=1
      y = f32[] get-tuple-element(loop), index=3
      ROOT all = (f32[], f32[]) tuple(y, same)
    })",
                trimmed);
  ExpectNoRewrite(TrimCalls, trimmed);
}

TEST(TrimCalls, KeepsStateThatOnlyACheckReads) {
  ExpectNoRewrite(TrimCalls, Counting(3, "x = f32[] parameter(1)", R"(
      finite = pred[] is-finite(x)  guard = () check(finite), code=INTERNAL, message="overflow"
      y = f32[] exponential(x)  ROOT all = (s32[], f32[]) tuple(next, y))") +
                                 R"(
    ENTRY main {
      ROOT a = f32[] parameter(0)
      zero = s32[] constant(0)
      loop = (s32[], f32[]) while(zero, a), condition=test, body=body
    })");
}

TEST(TrimCalls, TakesAKnownBranch) {
  ExpectRewrite(TrimCalls, R"(
    first { x = f32[] parameter(0)  y = f32[] abs(x) }
    last { x = f32[] parameter(0)  y = f32[] negate(x) }
    ENTRY before {
      x = f32[] parameter(0)
      index = s32[] constant(-1)
      choice = (f32[]) conditional(index, x), branch_computations={first, last}
      y = f32[] get-tuple-element(choice), index=0
    })",
                "after { x = f32[] parameter(0)  y = f32[] negate(x) }");
}

TEST(HoistInvariants, MovesWorkButNoViewOrCheck) {
  const std::string parameters = "x = f32[4] parameter(1)  k = f32[] parameter(2) ";
  const std::string uses = R"(
      guard = () check(finite), code=INTERNAL, message="overflow"
      wide = f32[4] broadcast(e), dimensions={}  y = f32[4] multiply(x, wide)
      ROOT all = (s32[], f32[4]) tuple(next, y))";
  const std::string work = "e = f32[] exponential(k)  finite = pred[] is-finite(e)";
  const auto entry = [](std::string_view before, std::string_view operands) {
    return fmt::format(R"(
      ENTRY main {{
        x = f32[4] parameter(0)  k = f32[] parameter(1)  zero = s32[] constant(0)  {}
        loop = (s32[], f32[4]) while({}), condition=test, body=body
        y = f32[4] get-tuple-element(loop), index=1
      }})",
                       before, operands);
  };
  const std::string hoisted =
      Counting(3, parameters + "e = f32[] parameter(3)  finite = pred[] parameter(4)", uses) +
      entry(work, "zero, x, k, e, finite");
  ExpectRewrite(HoistInvariants, Counting(3, parameters, work + uses) + entry("", "zero, x, k"), hoisted);
  ExpectNoRewrite(HoistInvariants, hoisted);
}

std::string Squaring(int end, std::string_view guard) {
  return Counting(
             end, "x = f32[] parameter(1)",
             std::string(guard) + " y = f32[] multiply(x, x)  ROOT all = (s32[], f32[]) tuple(next, y)") +
         R"(
    ENTRY main {
      x = f32[] parameter(0)
      zero = s32[] constant(0)
      loop = (s32[], f32[]) while(zero, x), condition=test, body=body
      y = f32[] get-tuple-element(loop), index=1
    })";
}

TEST(UseTripCounts, ProvesIndexChecks) {
  const std::string guard = R"(size = s32[] constant(4)  fits = pred[] compare(next, size), direction=LE
                               guard = () check(fits, i), code=OUT_OF_RANGE, message="no row {}")";
  ExpectRewrite(OptimizeFully, Squaring(4, guard), Squaring(4, ""));
  ExpectNoRewrite(OptimizeFully, Squaring(5, guard));
}

TEST(UseTripCounts, ProvesUnsignedIndexChecks) {
  const auto guard = [](int offset) {
    return fmt::format(R"(offset = s32[] constant({})  at = s32[] add(i, offset)
                          bits = u32[] bitcast-convert(at)  size = u32[] constant(6)
                          fits = pred[] compare(bits, size), direction=LT
                          guard = () check(fits), code=OUT_OF_RANGE, message="no such row")",
                       offset);
  };
  ExpectRewrite(OptimizeFully, Squaring(4, guard(2)), Squaring(4, ""));
  ExpectNoRewrite(OptimizeFully, Squaring(5, guard(2)));
  ExpectNoRewrite(OptimizeFully, Squaring(4, guard(-2)));
}

TEST(UseTripCounts, RemovesLoopsOfAtMostOneTrip) {
  ExpectRewrite(UseTripCounts, Squaring(0, ""), "after { x = f32[] parameter(0) }");
  ExpectRewrite(UseTripCounts, Squaring(1, ""), "after { x = f32[] parameter(0)  y = f32[] multiply(x, x) }");
}

TEST(UseTripCounts, DistrustsACounterThatWraps) {
  ExpectNoRewrite(UseTripCounts, R"(
    test { i = s32[] parameter(0)  end = s32[] constant(2147483647)  go = pred[] compare(i, end), direction=LT }
    body { i = s32[] parameter(0)  step = s32[] constant(2000000000)  next = s32[] add(i, step) }
    ENTRY main {
      zero = s32[] constant(0)
      loop = (s32[]) while(zero), condition=test, body=body
      last = s32[] get-tuple-element(loop), index=0
    })");
}

TEST(UseTripCounts, MergesTwinCounters) {
  const std::string parameters = "i = s32[] parameter(0)  x = f32[] parameter(1)  j = s32[] parameter(2)";
  ExpectRewrite(OptimizeFully, "test {" + parameters + R"(
      most = s32[] constant(9)  end = s32[] constant(3)
      a = pred[] compare(i, most), direction=LT  b = pred[] compare(j, end), direction=LT  go = pred[] and(a, b)
    }
    body {)" + parameters + R"(
      one = s32[] constant(1)  next_i = s32[] add(i, one)  next_j = s32[] add(j, one)  y = f32[] multiply(x, x)
      ROOT all = (s32[], f32[], s32[]) tuple(next_i, y, next_j)
    }
    ENTRY main {
      x = f32[] parameter(0)
      zero = s32[] constant(0)
      loop = (s32[], f32[], s32[]) while(zero, x, zero), condition=test, body=body
      y = f32[] get-tuple-element(loop), index=1
    })",
                Squaring(3, ""));
}

// A loop of `end` trips over 4 rows, whose `cell` makes y from x, h and w.
std::string Recurrence(int end, std::string_view cell) {
  return Counting(end, "h = s32[1,2] parameter(1)  rows = s32[4,3] parameter(2)  w = s32[5,2] parameter(3)",
                  fmt::format(R"(zero = s32[] constant(0)  x = s32[1,3] dynamic-slice(rows, i, zero)  {}
                                 ROOT all = (s32[], s32[1,2]) tuple(next, y))",
                              cell)) +
         R"(
    ENTRY main {
      h = s32[1,2] parameter(0)  rows = s32[4,3] parameter(1)  w = s32[5,2] parameter(2)
      zero = s32[] constant(0)
      loop = (s32[], s32[1,2]) while(zero, h, rows, w), condition=test, body=body
      y = s32[1,2] get-tuple-element(loop), index=1
    })";
}

TEST(BatchLoopProducts, MultipliesAllRowsFirst) {
  const std::string cell = "both = s32[1,5] concatenate(x, h), dimensions={1}  y = s32[1,2] dot(both, w)";
  ExpectRewrite(
      OptimizeFully, Recurrence(4, cell),
      Counting(4, "h = s32[1,2] parameter(1)  w = s32[5,2] parameter(2)  sums = s32[4,1,2] parameter(3)", R"(
      zero = s32[] constant(0)
      row = s32[1,1,2] dynamic-slice(sums, i, zero, zero)
      sum = s32[1,2] reshape(row)
      lower = s32[2,2] slice(w), slice={[3:5], [0:2]}
      product = s32[1,2] dot(h, lower)
      y = s32[1,2] add(sum, product)
      ROOT all = (s32[], s32[1,2]) tuple(next, y))") +
          R"(
    ENTRY after {
      h = s32[1,2] parameter(0)  rows = s32[4,3] parameter(1)  w = s32[5,2] parameter(2)
      zero = s32[] constant(0)
      upper = s32[3,2] slice(w), slice={[0:3], [0:2]}
      products = s32[4,2] dot(rows, upper)
      sums = s32[4,1,2] reshape(products)
      loop = (s32[], s32[1,2]) while(zero, h, w, sums), condition=test, body=body
      y = s32[1,2] get-tuple-element(loop), index=1
    })");
  // The fifth trip reads a clamped row.
  ExpectNoRewrite(BatchLoopProducts, Recurrence(5, cell));
}

}  // namespace
}  // namespace millrace::passes

#include <gtest/gtest.h>

#include "cpu/fusion/groups.h"
#include "cpu/harness.h"
#include "ir/text.h"
#include "support/random.h"

namespace millrace::testing {
namespace {

// Expects these groups, and that running them gives the interpreter's results.
void ExpectGroups(const std::string& body, std::string_view groups) {
  const ir::ComputationPtr computation = ir::Parse("ENTRY main {" + body + "\n}");
  EXPECT_EQ(ToString(cpu::FormGroups(*computation, cpu::Accesses(*computation, {}))), groups);
  Random random(1);
  std::vector<Tensor> arguments;
  for (const ir::Instruction* parameter : computation->parameters())
    arguments.push_back(random.Elements(parameter->type));
  ExpectAgreement(arguments, [&](const ir::Values& x) { return x[0].builder().Inline(*computation, x); });
}

TEST(Fusion, ViewsCostNothingAndReshapesDoNotSplitAProgram) {
  ExpectGroups(R"(
    x = f32[4,6] parameter(0)
    y = f32[6] parameter(1)
    flipped = f32[6,4] transpose(x), dimensions={1,0}
    spread = f32[6,4] broadcast(y), dimensions={0}
    sum = f32[6,4] add(flipped, spread)
    flat = f32[24] reshape(sum)
    ROOT out = f32[24] tanh(flat))",
               "{add tanh*}\n");
}

TEST(Fusion, ATransposeBetweenStepsSplitsThem) {
  ExpectGroups(R"(
    x = f32[4,6] parameter(0)
    grown = f32[4,6] exponential(x)
    flipped = f32[6,4] transpose(grown), dimensions={1,0}
    flat = f32[24] reshape(flipped)
    ROOT out = f32[24] negate(flat))",
               "{exponential*}\n{reshape negate*}\n");
}

TEST(Fusion, AProductTakesABiasAfterItsResidual) {
  ExpectGroups(R"(
    x = f32[7,600] parameter(0)
    w = f32[600,19] parameter(1)
    residual = f32[7,19] parameter(2)
    b = f32[19] parameter(3)
    small = f32[600,19] logistic(w)
    sizes = f32[7,600] abs(x)
    product = f32[7,19] dot(sizes, small)
    joined = f32[7,19] add(residual, product)
    bias = f32[7,19] broadcast(b), dimensions={1}
    ROOT out = f32[7,19] add(joined, bias))",
               "{logistic*}\n{abs*}\n[dot add add]\n");
}

TEST(Fusion, AGatherJoinsItsOnlyReader) {
  ExpectGroups(R"(
    table = f32[9,4] parameter(0)
    ids = s32[5] parameter(1)
    grown = f32[9,4] exponential(table)
    rows = f32[5,4] gather(grown, ids), dimensions={0}
    ROOT out = f32[5,4] negate(rows))",
               "{exponential*}\n{gather negate*}\n");
}

TEST(Fusion, AValueWithLaterUsersIsOneMoreOutput) {
  ExpectGroups(R"(
    x = f32[5,5] parameter(0)
    shared = f32[5,5] tanh(x)
    first = f32[5,5] negate(shared)
    ROOT out = f32[5,5] dot(first, shared))",
               "{tanh* negate*}\n[dot]\n");
}

TEST(Fusion, AScatterTakesGatheredRowsStraightFromTheirTable) {
  for (const std::string combiner : {"add", "maximum"}) {
    ExpectGroups(R"(
      table = s32[9,23] parameter(0)
      picks = s64[7] constant({3, -2, 8, 8, 0, 40, 5})
      bags = s32[7] constant({0, 0, 2, -1, 3, 1, 2})
      sums = s32[3,23] parameter(1)
      rows = s32[7,23] gather(table, picks), dimensions={0}
      ROOT out = s32[3,23] scatter(sums, bags, rows), combiner=)" +
                     combiner,
                 "gather -> scatter\n");
  }
}

TEST(Fusion, SoftmaxIsOnePassOverRows) {
  ExpectGroups(R"(
    x = f32[3,10] parameter(0)
    top = f32[3] reduce(x), dimensions={1}, combiner=maximum
    tops = f32[3,10] broadcast(top), dimensions={0}
    shifted = f32[3,10] subtract(x, tops)
    weights = f32[3,10] exponential(shifted)
    total = f32[3] reduce(weights), dimensions={1}, combiner=add
    totals = f32[3,10] broadcast(total), dimensions={0}
    ROOT out = f32[3,10] divide(weights, totals))",
               "3x10 {reduce subtract exponential reduce divide*}\n");
}

TEST(Fusion, ARowSumSpreadAlongColumnsIsNoRowStep) {
  ExpectGroups(R"(
    x = f32[4,4] parameter(0)
    total = f32[4] reduce(x), dimensions={1}, combiner=add
    totals = f32[4,4] broadcast(total), dimensions={1}
    ROOT out = f32[4,4] subtract(x, totals))",
               "4x4 {reduce*}\n{subtract*}\n");
}

TEST(Fusion, AColumnReductionEndsItsGroup) {
  ExpectGroups(R"(
    x = f32[7,3] parameter(0)
    squares = f32[7,3] multiply(x, x)
    total = f32[3] reduce(squares), dimensions={0}, combiner=add
    ROOT out = f32[3] sqrt(total))",
               "{multiply} -> reduce\n{sqrt*}\n");
}

TEST(Fusion, AProductTakesBatchNormResidualAndClampThenAProgram) {
  ExpectGroups(R"(
    x = f32[4,2] parameter(0)
    skip = f32[4,3] parameter(1)
    weights = f32[2,3] constant({{1, 2, 3}, {-1, 0.5, 2}})
    factor = f32[3] constant({0.5, -2, 3})
    factors = f32[4,3] broadcast(factor), dimensions={1}
    zero = f32[] constant(0)
    zeros = f32[4,3] broadcast(zero), dimensions={}
    product = f32[4,3] dot(x, weights)
    centred = f32[4,3] subtract(product, factors)
    scaled = f32[4,3] multiply(centred, factors)
    joined = f32[4,3] add(skip, scaled)
    positive = f32[4,3] maximum(joined, zeros)
    gate = f32[4,3] logistic(positive)
    ROOT out = f32[4,3] multiply(positive, gate))",
               "[dot subtract multiply add maximum] -> {logistic multiply*}\n");
}

TEST(Fusion, AnInfiniteFactorStaysOutOfTheWeights) {
  ExpectGroups(R"(
    x = f32[4,2] parameter(0)
    weights = f32[2,2] constant({{1, 2}, {-1, 0.5}})
    factor = f32[2] constant({inf, 2})
    factors = f32[4,2] broadcast(factor), dimensions={1}
    product = f32[4,2] dot(x, weights)
    ROOT out = f32[4,2] multiply(product, factors))",
               "[dot] -> {multiply*}\n");
}

TEST(Fusion, AProductThatIsAlsoAResultKeepsItsValue) {
  ExpectGroups(R"(
    x = f32[3,3] parameter(0)
    product = f32[3,3] dot(x, x)
    sum = f32[3,3] add(product, x)
    ROOT out = (f32[3,3], f32[3,3]) tuple(product, sum))",
               "[dot]\n{add*}\n");
}

}  // namespace
}  // namespace millrace::testing

#include "passes/pipeline.h"

#include <gtest/gtest.h>

#include "ir/builder.h"
#include "ir/interpreter.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "support/expect_rewrite.h"
#include "support/random.h"
#include "support/random_computation.h"

namespace millrace::passes {
namespace {

using ir::ComputationPtr;
using ir::Opcode;
using ir::Value;
using ir::Values;
using namespace millrace::testing;

ComputationPtr Fold(const ComputationPtr& computation) {
  return FoldConstants(computation,
                       [](const ComputationPtr& constants) { return Interpret(*constants, {}); });
}

void ExpectMeaningKept(const Pass& pass, uint64_t seeds, const RandomOptions& options) {
  for (uint64_t seed = 0; seed < seeds; ++seed) {
    const RandomCase test = RandomComputation(seed, options);
    ASSERT_TRUE(AgreesWithInterpreter(test,
                                      [&] {
                                        const ComputationPtr rewritten = pass(test.computation);
                                        Verify(*rewritten);
                                        return Interpret(*rewritten, test.arguments);
                                      }))
        << "seed " << seed;
  }
}

TEST(Pipeline, KeepsTheMeaningOfRandomComputations) {
  const Pass pipeline = [](const ComputationPtr& given) { return Fold(WidenHalves(Optimize(given))); };
  ExpectMeaningKept(pipeline, 1500, {.steps = 12, .most_elements = 60});
  ExpectMeaningKept(pipeline, 300, {.steps = 8, .most_elements = 600});
}

TEST(Pipeline, LeavesNothingForASecondRunAndItsInputAsItWas) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    const ComputationPtr given = RandomComputation(seed, {.steps = 12, .most_elements = 60}).computation;
    const std::string before = Print(*given);
    const ComputationPtr once = Optimize(given);
    ASSERT_EQ(Print(*given), before) << "seed " << seed;
    ASSERT_EQ(Optimize(once), once) << "seed " << seed;
    ASSERT_EQ(Print(*Optimize(given->Clone())), Print(*once)) << "seed " << seed;
  }
}

TEST(Pipeline, IsRightWhereverItStops) {
  int64_t limit = 0;
  ExpectMeaningKept([&](const ComputationPtr& given) { return Optimize(given, limit++ % 12); }, 300,
                    {.most_elements = 60});
}

TEST(Pipeline, PrintedTextParsesBack) {
  ExpectMeaningKept([&](const ComputationPtr& given) { return ir::Parse(Print(*given)); }, 300,
                    {.most_elements = 60});
}

passes::Replacement NoRule(Value /*x*/, const Surroundings& /*around*/) { return {}; }

TEST(Rewrite, DropsDeadCodeAndTwinsButNoCheckOrParameter) {
  const std::string tidy = R"(
    after {
      unused = f32[] parameter(0)
      x = f32[] parameter(1)
      finite = pred[] is-finite(x)
      first = () check(finite), code=INTERNAL, message="first"
      second = () check(finite), code=INTERNAL, message="second"
      zero = f32[] constant(0)
      negative_zero = f32[] constant(-0)
      ROOT all = (f32[], f32[], f32[]) tuple(zero, zero, negative_zero)
    })";
  ExpectRewrite(NoRule, R"(
    before {
      unused = f32[] parameter(0)
      x = f32[] parameter(1)
      dead = f32[] abs(unused)
      finite = pred[] is-finite(x)
      first = () check(finite), code=INTERNAL, message="first"
      twin = pred[] is-finite(x)
      second = () check(twin), code=INTERNAL, message="second"
      zero = f32[] constant(0)
      again = f32[] constant(0)
      negative_zero = f32[] constant(-0)
      ROOT all = (f32[], f32[], f32[]) tuple(zero, again, negative_zero)
    })",
                tidy);
  ExpectNoRewrite(NoRule, tidy);
}

TEST(Rewrite, ComparesLargeLiteralsByAddress) {
  const Tensor weights = Tensor::Zeros(DType::kF32, {1000});
  ir::Builder builder;
  const Values literals = {builder.Constant(weights), builder.Constant(weights),
                           builder.Constant(weights.Clone())};
  EXPECT_EQ(Optimize(builder.Finish(literals))->size(), 2);
}

TEST(Rewrite, KeepsOriginsAndStopsOnRequest) {
  const ComputationPtr given = ir::Parse(R"(
    main { x = f32[] parameter(0)  two = f32[] constant(2)  y = f32[] power(x, two), metadata={op_name="square"} })");
  EXPECT_EQ(Optimize(given, 0), given);
  const ComputationPtr rewritten = Optimize(given, 1);
  EXPECT_EQ(rewritten->results()[0]->opcode, Opcode::kMultiply);
  EXPECT_EQ(rewritten->results()[0]->origin->node, "square");
}

TEST(Rewrite, TakesLongChains) {
  ir::Builder builder;
  Value x = Transpose(builder.Parameter({DType::kF32, {2, 3}}), {1, 0});
  for (int i = 0; i < 20000; ++i) x = Sin(x * 1);
  EXPECT_EQ(Optimize(builder.Finish(Values{Transpose(x, {1, 0})}))->size(), 20001);
}

TEST(WidenHalves, RoundsAfterEachOperation) {
  ExpectRewrite(WidenHalves, R"(
    before { x = f16[9] parameter(0)  y = f16[9] multiply(x, x)  z = f16[9] exponential(y) })",
                R"(
    after {
      x = f16[9] parameter(0)
      wide_x = f32[9] convert(x)  square = f32[9] multiply(wide_x, wide_x)  y = f16[9] convert(square)
      wide_y = f32[9] convert(y)  power = f32[9] exponential(wide_y)  z = f16[9] convert(power)
    })");
  ExpectNoRewrite(WidenHalves, "main { x = bf16[9] parameter(0)  y = bf16[9] reverse(x), dimensions={0} }");
}

TEST(WidenHalves, MultipliesNarrowIntegersAsInt32) {
  ExpectRewrite(WidenHalves, "before { x = u8[9,9] parameter(0)  y = u8[9,9] dot(x, x) }", R"(
    after { x = u8[9,9] parameter(0)  wide = s32[9,9] convert(x)  sums = s32[9,9] dot(wide, wide)  y = u8[9,9] convert(sums) })");
  ExpectNoRewrite(WidenHalves, "main { x = u8[9] parameter(0)  y = u8[9] add(x, x) }");
}

class Folding : public ::testing::Test {
 protected:
  // The folded weights of a layer for that many rows.
  Tensor FoldedWeights(const Tensor& weights, int64_t rows, double scale) {
    ir::Builder builder;
    const Value x = builder.Parameter({DType::kF32, {rows, 30}});
    const ComputationPtr layer = builder.Finish(Values{MatMul(x, builder.Constant(weights) * scale + 1)});
    const ComputationPtr folded = FoldConstants(layer, [&](const ComputationPtr& constants) {
      ++evaluations_;
      return Interpret(*constants, {});
    });
    EXPECT_EQ(folded->size(), 3);
    return folded->results()[0]->operands[1]->literal;
  }

  const Tensor weights_ = Random(0).Elements({DType::kF32, {30, 40}});
  int evaluations_ = 0;
};

TEST_F(Folding, SharesResultsWhileTheyAreInUse) {
  Tensor first = FoldedWeights(weights_, 1, 2);
  EXPECT_EQ(first.data<float>()[7], weights_.data<float>()[7] * 2 + 1);
  EXPECT_EQ(FoldedWeights(weights_, 5, 2).bytes(), first.bytes());
  EXPECT_EQ(evaluations_, 1);
  EXPECT_NE(FoldedWeights(weights_, 1, 3).bytes(), first.bytes());
  EXPECT_NE(FoldedWeights(weights_.Clone(), 1, 2).bytes(), first.bytes());
  first = {};
  EXPECT_TRUE(weights_.is_unique());
  FoldedWeights(weights_, 1, 2);
  EXPECT_EQ(evaluations_, 4);
}

TEST_F(Folding, LeavesWhatCostsABackEndNothing) {
  ir::Builder builder;
  const Value weights = builder.Constant(weights_);
  const Dims square = {2000, 2000};
  const ComputationPtr views = builder.Finish(
      Values{SliceAxis(Transpose(weights, {1, 0}), 0, 1, 20), BroadcastTo(weights, {2, 30, 40}),
             builder.Iota(DType::kI32, square, 0) < builder.Iota(DType::kI32, square, 1)});
  EXPECT_EQ(Fold(views), views);
}

}  // namespace
}  // namespace millrace::passes

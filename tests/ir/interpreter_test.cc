#include "ir/interpreter.h"

#include <gtest/gtest.h>

#include "ir/builder.h"
#include "ir/text.h"
#include "support/errors.h"
#include "support/tensors.h"

namespace millrace::ir {
namespace {

using namespace millrace::testing;

class Interpreter : public ::testing::Test {
 protected:
  Value Of(std::string_view type, std::string_view elements) {
    return builder_.Constant(Literal(type, elements));
  }
  Value Count(const Dims& dims) { return Reshape(builder_.Iota(DType::kI32, {ElementCount(dims)}), dims); }
  Value Index(int number) { return builder_.Full(DType::kI32, {}, number); }

  ::testing::AssertionResult Is(Value x, std::string_view type, std::string_view elements,
                                Tolerance tolerance = {}) {
    return TensorsAgree(builder_.Evaluate(x), Literal(type, elements), tolerance);
  }
  ::testing::AssertionResult IsNear(Value x, std::string_view type, std::string_view elements) {
    return Is(x, type, elements, {1e-5, 1e-30});
  }

  Builder builder_;
};

TEST_F(Interpreter, IntegerArithmeticIsTotal) {
  const Value a = Of("s32[4]", "{-7, 7, -2147483648, 2147483647}");
  const Value b = Of("s32[4]", "{2, 0, -1, 1}");
  EXPECT_TRUE(Is(a / b, "s32[4]", "{-3, -1, -2147483648, 2147483647}"));
  EXPECT_TRUE(Is(a % b, "s32[4]", "{-1, 7, 0, 0}"));
  EXPECT_TRUE(Is(a + b, "s32[4]", "{-5, 7, 2147483647, -2147483648}"));
  EXPECT_TRUE(Is(Abs(a), "s32[4]", "{7, 7, -2147483648, 2147483647}"));
  EXPECT_TRUE(Is(Of("u16[]", "65535") * 65535, "u16[]", "1"));
  EXPECT_TRUE(Is(Power(Of("s8[5]", "{3, 2, -1, -1, 0}"), Of("s8[5]", "{5, -1, -3, -4, 0}")), "s8[5]",
                 "{-13, 0, -1, 1, 1}"));
}

TEST_F(Interpreter, BitsGoByTheElementsWidth) {
  const Value x = Of("s8[3]", "{-128, -128, 5}");
  const Value count = Of("s8[3]", "{1, 8, -1}");
  EXPECT_TRUE(Is(ShiftRightLogical(x, count), "s8[3]", "{64, 0, 0}"));
  EXPECT_TRUE(Is(ShiftRightArithmetic(x, count), "s8[3]", "{-64, -1, 0}"));
  EXPECT_TRUE(Is(ShiftLeft(x, count), "s8[3]", "{0, 0, 0}"));
  EXPECT_TRUE(Is(LeadingZeros(x), "s8[3]", "{0, 0, 5}"));
  EXPECT_TRUE(Is(Popcount(x), "s8[3]", "{1, 1, 2}"));
}

TEST_F(Interpreter, FloatsKeepTheirEdgeCases) {
  const Value x = Of("f32[4]", "{nan, -0.5, 2.5, -inf}");
  EXPECT_TRUE(Is(Maximum(x, 1), "f32[4]", "{nan, 1, 2.5, 1}"));
  EXPECT_TRUE(Is(Minimum(1, x), "f32[4]", "{nan, -0.5, 1, -inf}"));
  EXPECT_TRUE(Is(Round(x), "f32[4]", "{nan, -0, 2, -inf}"));
  EXPECT_TRUE(Is(Sign(x), "f32[4]", "{nan, -1, 1, -1}"));
  EXPECT_TRUE(Is(IsFinite(x), "pred[4]", "{0, 1, 1, 0}"));
  EXPECT_TRUE(IsNear(Logistic(Of("f32[3]", "{-50, 0, inf}")), "f32[3]", "{1.92875e-22, 0.5, 1}"));
  EXPECT_TRUE(IsNear(Lgamma(Of("f32[2]", "{5, -1}")), "f32[2]", "{3.178054, inf}"));
  EXPECT_TRUE(Is(Of("f16[]", "2048") + 1, "f16[]", "2048"));
  EXPECT_TRUE(Is(ReduceSum(builder_.Full(DType::kBF16, {1024}, 1), {0}), "bf16[]", "1024"));
}

TEST_F(Interpreter, ComplexNumbers) {
  const Value z = Of("c64[2]", "{(3, 4), (0, 0)}");
  EXPECT_TRUE(IsNear(Abs(z), "f32[2]", "{5, 0}"));
  EXPECT_TRUE(IsNear(Sign(z), "c64[2]", "{(0.6, 0.8), (0, 0)}"));
  EXPECT_TRUE(IsNear(Power(z, 2), "c64[2]", "{(-7, 24), (0, 0)}"));
  EXPECT_TRUE(IsNear(Power(z, 0), "c64[2]", "{(1, 0), (1, 0)}"));
  EXPECT_TRUE(IsNear(Expm1(Of("c64[]", "(1e-9, 2e-9)")), "c64[]", "(1e-9, 2e-9)"));
  EXPECT_TRUE(IsNear(Log1p(Of("c64[]", "(1e-9, 2e-9)")), "c64[]", "(1e-9, 2e-9)"));
}

TEST_F(Interpreter, MovesElements) {
  const Value x = Count({2, 3});
  EXPECT_TRUE(Is(Transpose(Count({1, 2, 3}), {2, 0, 1}), "s32[3,1,2]", "{{{0, 3}}, {{1, 4}}, {{2, 5}}}"));
  EXPECT_TRUE(Is(BroadcastInDim(Count({2}), {2, 2}, {0}), "s32[2,2]", "{{0, 0}, {1, 1}}"));
  EXPECT_TRUE(Is(Slice(x, {1, 0}, {1, 2}, {1, 2}), "s32[1,2]", "{{3, 5}}"));
  EXPECT_TRUE(Is(Reverse(x, {1}), "s32[2,3]", "{{2, 1, 0}, {5, 4, 3}}"));
  EXPECT_TRUE(Is(Pad(Count({3}), 9, {-1}, {1}, {1}), "s32[5]", "{9, 1, 9, 2, 9}"));
  EXPECT_TRUE(Is(Concat({x, Count({2, 1})}, 1), "s32[2,4]", "{{0, 1, 2, 0}, {3, 4, 5, 1}}"));
  const Value words = Of("string[2]", R"({"a", "a text that is too long to lie in its element"})");
  EXPECT_TRUE(Is(Equal(Reverse(words, {0}), Of("string[]", R"("a")")), "pred[2]", "{0, 1}"));
}

TEST_F(Interpreter, IndicesAreClampedOrSkipped) {
  const Value x = Count({2, 3});
  EXPECT_TRUE(Is(DynamicSlice(x, {Index(-1), Index(7)}, {1, 2}), "s32[1,2]", "{{1, 2}}"));
  EXPECT_TRUE(Is(DynamicUpdateSlice(Count({4}), Count({2}), {Index(3)}), "s32[4]", "{0, 1, 0, 1}"));
  EXPECT_TRUE(Is(Gather(x, Of("s64[1,2]", "{{9, -1}}"), 1), "s32[2,1,2]", "{{{2, 0}}, {{5, 3}}}"));
  EXPECT_TRUE(Is(Gather(Count({0}), Count({2})), "s32[2]", "{0, 0}"));
  const Value indices = Of("s32[4]", "{1, -1, 1, 3}");
  const Value updates = Of("s32[4]", "{10, 20, 30, 40}");
  EXPECT_TRUE(Is(Scatter(Count({3}), indices, updates, Combiner::kAdd), "s32[3]", "{0, 41, 2}"));
  EXPECT_TRUE(Is(Scatter(Count({3}), indices, updates, Combiner::kReplace), "s32[3]", "{0, 30, 2}"));
}

TEST_F(Interpreter, Reductions) {
  EXPECT_TRUE(Is(ReduceSum(Count({2, 3}), {0}), "s32[3]", "{3, 5, 7}"));
  EXPECT_TRUE(Is(ReduceMax(Of("f16[0]", "{}"), {0}), "f16[]", "-inf"));
  EXPECT_TRUE(Is(ReduceMin(Of("u8[0]", "{}"), {0}), "u8[]", "255"));
  EXPECT_TRUE(Is(Reduce(Of("pred[2,2]", "{{1, 0}, {1, 1}}"), Combiner::kAnd, {1}), "pred[2]", "{0, 1}"));
  EXPECT_TRUE(Is(Scan(Count({2, 3}), Combiner::kAdd, 1), "s32[2,3]", "{{0, 1, 3}, {3, 7, 12}}"));
  EXPECT_TRUE(Is(TopK(Of("f32[5]", "{1, inf, nan, 1, 0}"), 4), "s32[4]", "{2, 1, 0, 3}"));
  const Value x = Of("f32[4]", "{-1, -3, -2, -2}");
  const Window window = {{.size = 2, .pad_low = 1}};
  EXPECT_TRUE(Is(ReduceWindow(x, Combiner::kMaximum, window), "f32[4]", "{-1, -1, -2, -2}"));
  EXPECT_TRUE(Is(SelectAndScatter(x, Of("f32[4]", "{1, 2, 4, 8}"), window), "f32[4]", "{3, 0, 12, 0}"));
}

TEST_F(Interpreter, Products) {
  EXPECT_TRUE(Is(MatMul(Count({2, 1, 2}), Count({2, 2, 2})), "s32[2,1,2]", "{{{2, 3}}, {{26, 31}}}"));
  const Value kernel = Of("s32[2,1,2]", "{{{1, 10}}, {{2, 20}}}");
  EXPECT_TRUE(Is(Convolve(Count({1, 3, 2}), kernel, {{.pad_high = 1, .window_dilation = 2}}, 2), "s32[1,2,2]",
                 "{{{8, 110}, {2, 30}}}"));
  EXPECT_TRUE(Is(Convolve(Count({1, 3, 1}), Count({2, 1, 1}) + 1, {{.base_dilation = 2}}), "s32[1,4,1]",
                 "{{{0}, {2}, {1}, {4}}}"));
}

TEST_F(Interpreter, FourierTransforms) {
  const Value spectrum = Fft(Of("f32[4]", "{1, 2, 3, 4}"), FftKind::kReal);
  EXPECT_TRUE(IsNear(spectrum, "c64[3]", "{(10, 0), (-2, 2), (-2, 0)}"));
  EXPECT_TRUE(IsNear(Fft(spectrum, FftKind::kInverseReal, 4), "f32[4]", "{1, 2, 3, 4}"));
  const Value signal = Of("c64[3]", "{(1, 2), (3, 4), (5, 7)}");
  EXPECT_TRUE(
      IsNear(Fft(Fft(signal, FftKind::kForward), FftKind::kInverse), "c64[3]", "{(1, 2), (3, 4), (5, 7)}"));
}

// The first known answer of the paper's Random123 library, reached by carrying through all four words.
TEST_F(Interpreter, PhiloxCarriesThroughItsCounter) {
  const Value blocks = Philox(Of("u32[2]", "{0, 0}"), builder_.Full(DType::kU32, {4}, -1), 2);
  const Tensor expected = Tensor::Vector<uint32_t>({0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  EXPECT_TRUE(TensorsAgree(builder_.Evaluate(blocks).Row(1), expected));
}

TEST(Interpret, RunsLoopsBranchesAndChecks) {
  const ComputationPtr computation = Parse(R"(
    below { x = s32[] parameter(0)  end = s32[] parameter(1)  go = pred[] compare(x, end), direction=LT }
    twice { x = s32[] parameter(0)  end = s32[] parameter(1)  y = s32[] add(x, x) }
    less { x = s32[] parameter(0)  end = s32[] parameter(1)  y = s32[] subtract(x, end) }
    ENTRY main {
      start = s32[] parameter(0)
      end = s32[] constant(100)
      fits = pred[] compare(end, start), direction=GT
      guard = () check(fits, start), code=OUT_OF_RANGE, message="{} is too large", metadata={op_name="n" op_type="Op"}
      loop = (s32[]) while(start, end), condition=below, body=twice
      last = s32[] get-tuple-element(loop), index=0
      choice = (s32[]) conditional(start, last, end), branch_computations={twice, twice, less}
      ROOT result = s32[] get-tuple-element(choice), index=0
    })");
  const auto run = [&](int32_t start) {
    return Interpret(*computation, std::vector{Tensor::Scalar(start)})[0].item<int32_t>();
  };
  EXPECT_EQ(run(1), 256);
  EXPECT_EQ(run(7), 12);
  EXPECT_TRUE(FailsWith(Code::kOutOfRange, "node 'n' (Op): 100 is too large", [&] { run(100); }));
  EXPECT_TRUE(IsInvalid("argument 0", [&] { Interpret(*computation, std::vector{Tensor::Scalar(1.0F)}); }));
}

}  // namespace
}  // namespace millrace::ir

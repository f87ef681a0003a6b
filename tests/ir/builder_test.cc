#include "ir/builder.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace millrace::ir {
namespace {

using namespace millrace::testing;

constexpr int64_t kAny = kUnknownDim;

class ShapeRules : public ::testing::Test {
 protected:
  Value Floats(const Dims& dims) { return builder_.Parameter({DType::kF32, dims}); }
  Value Ints(const Dims& dims) { return builder_.Parameter({DType::kI32, dims}); }

  Builder builder_;
};

TEST_F(ShapeRules, UnknownSizesPassThrough) {
  const Value x = Floats({kAny, 4});
  EXPECT_EQ((x + Floats({3, 1})).partial_dims(), (Dims{3, 4}));
  EXPECT_EQ((x * 2).partial_dims(), (Dims{kAny, 4}));
  EXPECT_EQ(MatMul(x, Floats({kAny, 2})).partial_dims(), (Dims{kAny, 2}));
  EXPECT_EQ(MatMul(Floats({kAny, 3, 4}), Floats({4, 2})).partial_dims(), (Dims{kAny, 3, 2}));
  EXPECT_EQ(Transpose(x, {1, 0}).partial_dims(), (Dims{4, kAny}));
  EXPECT_EQ(Concat({x, Floats({2, kAny})}, 0).partial_dims(), (Dims{kAny, 4}));
  EXPECT_EQ(Concat({x, Floats({2, 3})}, 1).partial_dims(), (Dims{2, 7}));
  EXPECT_EQ(Pad(x, 0, {1, 1}, {1, 1}).partial_dims(), (Dims{kAny, 6}));
  EXPECT_EQ(SliceAxis(x, 1, 1, 2).partial_dims(), (Dims{kAny, 2}));
  EXPECT_EQ(Gather(x, Ints({kAny, 5})).partial_dims(), (Dims{kAny, 5, 4}));
  EXPECT_EQ(ReduceSum(x, {0}, kKeepDims).partial_dims(), (Dims{1, 4}));
  EXPECT_EQ(Fft(x, FftKind::kReal).partial_dims(), (Dims{kAny, 3}));
  EXPECT_EQ(Convolve(Floats({kAny, 9, kAny, 3}), Floats({3, 3, 3, 8}), {{.stride = 2}, {}}).partial_dims(),
            (Dims{kAny, 4, kAny, 8}));
}

TEST_F(ShapeRules, AnUnknownSizeIsNeverANumber) {
  const Value x = Floats({kAny, 4});
  EXPECT_EQ(x.dim(-1), 4);
  EXPECT_THROW(x.dim(0), UnknownShape);
  EXPECT_THROW(x.size(), UnknownShape);
  EXPECT_THROW(builder_.Evaluate(ZerosLike(x)), UnknownShape);
}

TEST_F(ShapeRules, WhatIsKnownMustAgree) {
  const Value x = Floats({kAny, 4});
  EXPECT_TRUE(IsInvalid("cannot multiply", [&] { MatMul(x, Floats({5, 2})); }));
  EXPECT_TRUE(IsInvalid("Incompatible shapes", [&] { x + Floats({3}); }));
  EXPECT_TRUE(IsInvalid("differ", [&] { x + Ints({4}); }));
  EXPECT_TRUE(IsInvalid("must agree", [&] { Concat({x, Floats({2, 3})}, 0); }));
  EXPECT_TRUE(IsInvalid("does not fit", [&] { SliceAxis(x, 1, 3, 2); }));
  EXPECT_TRUE(IsInvalid("permutation", [&] { Transpose(x, {1, 1}); }));
  EXPECT_TRUE(IsInvalid("top", [&] { TopK(x, 5); }));
  EXPECT_TRUE(IsInvalid("does not take", [&] { Exp(Ints({2})); }));
  EXPECT_TRUE(IsInvalid("groups", [&] { Convolve(Floats({1, 5, 6}), Floats({3, 2, 4}), {{}}, 3); }));
}

TEST_F(ShapeRules, HugeSizesAreErrors) {
  const Value x = Floats({4});
  EXPECT_THROW(Pad(x, 0, {INT64_MAX}, {1}), Error);
  EXPECT_THROW(Slice(x, {0}, {3}, {INT64_MAX}), Error);
  EXPECT_TRUE(FailsWith(Code::kResourceExhausted, "allocate", [&] {
    BroadcastTo(x, {int64_t{1} << 58, 4});
  }));
}

TEST_F(ShapeRules, OperandsBelongToOneBuilder) {
  Builder other;
  const Value stranger = other.Iota(DType::kF32, {3}) * 2;
  EXPECT_TRUE(IsInvalid("not made by this builder", [&] { Floats({3}) + stranger; }));
  EXPECT_EQ(Summarize(builder_.Evaluate(builder_.Import(stranger) + 1)), "[1 3 5]");
}

}  // namespace
}  // namespace millrace::ir

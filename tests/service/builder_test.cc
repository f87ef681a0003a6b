#include "service/support.h"

namespace millrace::service {
namespace {

// On the matrix {{1, 2, 3}, {4, 5, 6}}.
Floats Evaluate(const std::function<Op(Builder&, Op)>& body) {
  Service service;
  const DataHandle x = service.TransferToDevice(Literal::Array<float>({2, 3}, {1, 2, 3, 4, 5, 6}));
  return service.TransferFromDevice(service.Execute(Make(F32({2, 3}), body), {x})).ToVector<float>();
}

Computation OfTwoScalars(const std::function<Op(Op, Op)>& body) {
  Builder builder;
  const Op a = builder.Parameter(F32({}));
  const Op b = builder.Parameter(F32({}));
  return builder.Build(body(a, b));
}

TEST(Builder, InfersShapesAsOpsAreAdded) {
  Builder builder;
  const Op x = builder.Parameter(F32({2, 3}));
  EXPECT_EQ(MatMul(x, Transpose(x, {1, 0})).shape(), F32({2, 2}));
  EXPECT_EQ((x < 1).shape(), Shape(ElementType::kBool, {2, 3}));
  EXPECT_EQ(TopK(x, 1).shape().ToString(), "(f32[2,1], s32[2,1])");
}

TEST(Builder, KeepsTheFirstErrorForBuild) {
  Builder builder;
  const Op x = builder.Parameter(F32({2, 3}));
  const Op product = MatMul(x, x);
  const Op later = Reshape(product + 1, {7});
  EXPECT_TRUE(x.valid());
  EXPECT_FALSE(later.valid());
  EXPECT_TRUE(IsRefused("MatMul: cannot multiply", [&] { later.shape(); }));
  EXPECT_TRUE(IsRefused("MatMul: cannot multiply", [&] { builder.Build(x); }));
}

TEST(Builder, RefusesMisuse) {
  Builder other;
  const Op foreign = other.Parameter(F32({}));
  const auto build = [](const std::function<Op(Builder&, Op)>& body) {
    return [=] { Make(F32({2}), body); };
  };
  EXPECT_TRUE(IsRefused("another builder", build([&](Builder&, Op x) { return x + foreign; })));
  EXPECT_TRUE(IsRefused("never set", build([](Builder&, Op x) { return Op() + x; })));
  EXPECT_TRUE(IsRefused("got a tuple", build([](Builder& b, Op x) { return -b.Tuple({x}); })));
  EXPECT_TRUE(
      IsRefused("no element 1", build([](Builder& b, Op x) { return GetTupleElement(b.Tuple({x}), 1); })));
  EXPECT_TRUE(IsRefused("Reshape", build([](Builder&, Op x) { return Reshape(x, {-1}); })));
  EXPECT_TRUE(IsRefused("parameter 0 is f32[], got f32[2]", build([](Builder&, Op x) { return Spin(x); })));
  EXPECT_TRUE(IsRefused("no builder", [] { Exp(Op()); }));
  other.Build(foreign);
  EXPECT_FALSE(Exp(foreign).valid());
  EXPECT_EQ(foreign.shape(), F32({}));
}

TEST(Builder, MovesData) {
  EXPECT_EQ(Evaluate([](Builder&, Op x) {
              return Broadcast(x, {3, 1, 2}, {2, 0});
            }),
            (Floats{1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(Evaluate([](Builder&, Op x) {
              return Pad(Slice(x, {1, 0}, {1, 2}, {1, 2}), 9, {0, 1}, {0, 0});
            }),
            (Floats{9, 4, 6}));
  EXPECT_EQ(Evaluate([](Builder& b, Op x) {
              const Op one = b.Full({ElementType::kU8, {}}, 1);
              return DynamicUpdateSlice(x, -DynamicSlice(x, {one, one}, {1, 2}), {one - 1, one});
            }),
            (Floats{1, -5, -6, 4, 5, 6}));
  EXPECT_EQ(Evaluate([](Builder& b, Op x) {
              return Gather(x, b.Constant(Literal::Array<int>({2}, {2, 0})), 1);
            }),
            (Floats{3, 1, 6, 4}));
}

TEST(Builder, AppliesComputationsOfScalars) {
  const Computation digits = OfTwoScalars([](Op a, Op b) { return a * 10 + b; });
  EXPECT_EQ(Evaluate([&](Builder& b, Op x) { return Scatter(x, b.Full(I32({2}), 1), x, digits); }),
            (Floats{1, 2, 3, 414, 525, 636}));
  const Computation last = OfTwoScalars([](Op, Op b) { return b; });
  EXPECT_EQ(Evaluate([&](Builder& b, Op x) { return Reduce(x, b.Full(F32({}), 0), last, {-1}); }),
            (Floats{3, 6}));
  const Computation odd_first = OfTwoScalars([](Op a, Op b) { return a % 2 > b % 2; });
  EXPECT_EQ(Evaluate([&](Builder&, Op x) { return GetTupleElement(Sort({x}, 1, odd_first), 0); }),
            (Floats{1, 3, 2, 5, 4, 6}));
}

TEST(Builder, MultipliesAndSlides) {
  EXPECT_EQ(Evaluate([](Builder&, Op x) { return Dot(x, {{1}, {0}}, x, {{1}, {0}}); }), (Floats{17, 29, 45}));
  EXPECT_EQ(Evaluate([](Builder& b, Op x) {
              return Convolution(Reshape(x, {2, 1, 3}), b.Full(F32({1, 1, 2}), 1), "bf0_oi0->bf0", Window(1));
            }),
            (Floats{3, 5, 9, 11}));
  EXPECT_EQ(Evaluate([](Builder&, Op x) {
              return ReduceWindow(x, Reduction::kMaximum, {{2}, {2}});
            }),
            (Floats{5, 6}));
  EXPECT_EQ(Evaluate([](Builder&, Op x) { return Scan(x, Reduction::kProduct, 1); }),
            (Floats{1, 2, 6, 4, 20, 120}));
}

TEST(Builder, LoopsBranchesAndCalls) {
  const Shape matrix = F32({2, 3});
  const Computation twice = Make(matrix, [](Builder&, Op x) { return x * 2; });
  const Computation is_small = Make(matrix, [](Builder&, Op x) {
    return Reduce(x < 20, Reduction::kAll, {0, 1});
  });
  EXPECT_EQ(Evaluate([&](Builder&, Op x) { return While(is_small, twice, x); }),
            (Floats{4, 8, 12, 16, 20, 24}));
  EXPECT_EQ(Evaluate([&](Builder& b, Op x) {
              return Conditional(b.Call(is_small, {x}), {twice, twice}, {x, -x});
            }),
            (Floats{2, 4, 6, 8, 10, 12}));
  EXPECT_TRUE(IsRefused("too {big}", [] {
    Evaluate([](Builder&, Op x) {
      Check(x < 6, "too {big}");
      return x;
    });
  }));
}

TEST(Literal, ChecksSizesAndTypes) {
  EXPECT_EQ(Literal::Array<bool>({2}, {true, false}).ToVector<bool>(), (std::vector{true, false}));
  EXPECT_TRUE(IsRefused("takes 12 bytes, got 8", [] { Literal::Array<float>({3}, {1, 2}); }));
  EXPECT_TRUE(IsRefused("holds float32, not int32", [] { Vector({1}).data<int32_t>(); }));
  EXPECT_TRUE(IsRefused("got a tuple", [] { Literal().size(); }));
}

}  // namespace
}  // namespace millrace::service

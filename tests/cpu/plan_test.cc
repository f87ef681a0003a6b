#include "cpu/plan/plan.h"

#include <gtest/gtest.h>

#include <thread>

#include "cpu/compile.h"
#include "cpu/harness.h"
#include "support/random.h"
#include "support/tensors.h"

namespace millrace::testing {
namespace {

using ir::Value;
using ir::Values;

std::unique_ptr<ir::Executable> Lower(const ir::ComputationPtr& computation,
                                      std::vector<ir::Donation> donations = {}) {
  return cpu::Lower(*computation, {Workers(1), std::move(donations)});
}

int64_t ArenaBytes(const ir::ComputationPtr& computation) {
  return static_cast<const cpu::Plan&>(*Lower(computation)).arena_bytes();
}

TEST(Plan, AResultThatIsAnArgumentSharesItsBuffer) {
  const std::vector<Tensor> x = {Literal("f32[2,2]", "{{1, 2}, {3, 4}}")};
  EXPECT_EQ(LowerAndRun(Trace(x, [](const Values& x) { return Values{Flatten(x[0])}; }), x)[0].bytes(),
            x[0].bytes());
}

TEST(Plan, ADonatedArgumentIsWrittenOnlyWhileItIsUnique) {
  const std::vector<Tensor> x = {Literal("f32[3]", "{1, 2, 3}"), Literal("s32[]", "1")};
  const auto computation = Trace(x, [](const Values& x) {
    return Values{DynamicUpdateSlice(x[0] * 2, x[0].builder().Zeros(DType::kF32, {1}), {x[1]})};
  });
  const auto plan = Lower(computation, {{0, 0}});
  const Tensor expected = Literal("f32[3]", "{2, 0, 6}");
  {
    const Tensor other_holder = x[0].Reshaped(x[0].dims());
    EXPECT_TRUE(Identical(Execute(*plan, *computation, x)[0], expected));
    EXPECT_TRUE(Identical(other_holder, Literal("f32[3]", "{1, 2, 3}")));
  }
  EXPECT_EQ(Execute(*plan, *computation, x)[0].bytes(), x[0].bytes());
  EXPECT_TRUE(Identical(x[0], expected));
}

TEST(Plan, AFailedCheckOfANewValueLeavesTheDonatedArgumentAlone) {
  const std::vector<Tensor> x = {Literal("f32[2]", "{1, -1}")};
  const auto computation = Trace(x, [](const Values& x) {
    const Value next = Sqrt(x[0]);
    Check(IsFinite(next), Code::kInvalidArgument, "not finite");
    return Values{next};
  });
  EXPECT_THROW(Execute(*Lower(computation, {{0, 0}}), *computation, x), Error);
  EXPECT_TRUE(Identical(x[0], Literal("f32[2]", "{1, -1}")));
}

TEST(Plan, StringResultsOwnTheirText) {
  const std::string text(100, 'a');
  std::vector<Tensor> x = {Tensor::String(text)};
  const Tensor copies =
      LowerAndRun(Trace(x, [](const Values& x) { return Values{BroadcastTo(x[0], {3})}; }), x)[0];
  *x[0].data<TString>() = std::string(100, 'b');
  for (const TString& copy : copies.values<TString>()) EXPECT_EQ(copy.view(), text);
}

TEST(Plan, ALoopUpdatesItsStateInPlace) {
  const std::vector<Tensor> x = {Random(1).Elements({DType::kF32, {1000, 4}})};
  const Body shift = [](const Values& x) {
    return Repeat(5, x, [](const Values& state) {
      const Value zero = ZerosLike(state[0]);
      const Value row = DynamicSlice(state[1], {state[0], zero}, {1, 4});
      const Value moved = DynamicUpdateSlice(state[1], row, {state[0] + 1, zero});
      return Values{DynamicUpdateSlice(moved, ZerosLike(row), {state[0], zero})};
    });
  };
  ExpectAgreement(x, shift);
  EXPECT_LT(ArenaBytes(Trace(x, shift)), 1000);
}

TEST(Plan, AConditionalUpdatesInPlaceWhatItsOtherBranchPassesThrough) {
  const std::vector<Tensor> array = {Random(1).Elements({DType::kF32, {1000}})};
  const Body every_other = [&](const Values& x) {
    return Repeat(5, x, [&](const Values& state) {
      const auto keep = Trace(array, [](const Values& y) { return y; });
      const auto change = Trace(array, [](const Values& y) { return Values{y[0] + 1}; });
      return state[0].builder().Conditional(state[0] % 2, {keep, change}, Values{state[1]});
    });
  };
  ExpectAgreement(array, every_other);
  EXPECT_LT(ArenaBytes(Trace(array, every_other)), 1000);
}

TEST(Plan, ALoopMayExchangeAndTransposeItsState) {
  Random random(1);
  const ir::Type square = {DType::kF32, {5, 5}};
  ExpectAgreement(
      {random.Elements(square), random.Elements(square), random.Elements(square)}, [](const Values& x) {
        return Repeat(3, x, [](const Values& state) {
          const Values inner =
              Repeat(2, {state[3], state[1]}, [](const Values& y) { return Values{y[1] + y[2]}; });
          return Values{state[2], Transpose(state[1], {1, 0}), inner[0]};
        });
      });
}

TEST(Plan, AnEndlessLoopCanBeCancelled) {
  const Tensor x = Tensor::Scalar(1.F);
  const auto plan = Lower(Trace({x}, [](const Values& x) {
    return Repeat(INT32_MAX, x, [](const Values& state) { return Values{-state[1]}; });
  }));
  const Tensor* argument = &x;
  Tensor result;
  const std::atomic<bool> requested = true;
  EXPECT_THROW(plan->Run({&argument, 1}, {&result, 1}, {&requested}), Error);
}

TEST(Plan, ALongChainReusesItsMemory) {
  const std::vector<Tensor> x = {Literal("s32[2,2]", "{{1, 2}, {3, 4}}")};
  const auto computation = Trace(x, [](const Values& x) {
    Value y = x[0];
    for (int i = 0; i < 20000; ++i) y = Transpose(y, {1, 0}) + 1;
    return Values{y};
  });
  EXPECT_LE(ArenaBytes(computation), 128);
  EXPECT_TRUE(
      Identical(LowerAndRun(computation, x)[0], Literal("s32[2,2]", "{{20001, 20002}, {20003, 20004}}")));
}

TEST(Plan, AttentionNeverStoresItsScores) {
  const auto attend = [](const Values& x) {
    const Value weights = Exp(MatMul(x[0], Transpose(x[0], {1, 0})));
    const Value softmax = weights / ReduceSum(weights, {1}, true);
    return Values{MatMul(softmax, -x[0])};
  };
  EXPECT_LE(ArenaBytes(Trace({Tensor(DType::kF32, {2000, 8})}, attend)), 2000 * 8 * 4);
}

TEST(Plan, RunsFromManyThreadsAtOnce) {
  const std::vector<Tensor> x = {Random(1).Elements({DType::kF32, {200, 200}})};
  const auto computation = Trace(x, [](const Values& x) {
    return Values{ReduceSum(Transpose(Exp(x[0]), {1, 0}) * x[0], {0})};
  });
  const auto plan = cpu::Lower(*computation, {Workers(2)});
  const Tensor expected = Execute(*plan, *computation, x)[0];
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int run = 0; run < 30; ++run) EXPECT_TRUE(Identical(Execute(*plan, *computation, x)[0], expected));
    });
  }
}

TEST(Plan, AnArenaThatNoMachineHasIsAnError) {
  const std::vector<Tensor> x = {Tensor::Scalar(1.F)};
  try {
    LowerAndRun(Trace(x,
                      [](const Values& x) {
                        return Values{SliceAxis(
                            Scan(BroadcastTo(x[0], {int64_t{1} << 50}), ir::Combiner::kAdd, 0), 0, 5, 1)};
                      }),
                x);
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Code::kResourceExhausted);
  }
}

}  // namespace
}  // namespace millrace::testing

#include "cpu/fusion/side_by_side.h"

#include <gtest/gtest.h>

#include <thread>

#include "cpu/compile.h"
#include "cpu/harness.h"
#include "ir/interpreter.h"
#include "support/random.h"
#include "support/tensors.h"

namespace millrace::testing {
namespace {

using ir::Value;
using ir::Values;

constexpr int64_t kSteps = 9;
constexpr int64_t kUnits = 160;

Tensor Floats(const Dims& dims, uint64_t seed = 1) { return Random(seed).Elements({DType::kF32, dims}); }

Value Dense(Value x, int64_t units, uint64_t seed = 2) {
  return Tanh(MatMul(x, x.builder().Constant(Floats({x.dim(-1), units}, seed))) * 0.01);
}

// From [steps, batch, units] to every state.
Value Recurrent(Value sequence, uint64_t seed = 2,
                const std::function<Value(Value)>& after_step = std::identity()) {
  const Value start = sequence.builder().Zeros(DType::kF32, sequence.dims().from(1));
  return Repeat(static_cast<int>(sequence.dim(0)), {ZerosLike(sequence), start, sequence},
                [&](const Values& x) {
                  const Value zero = ZerosLike(x[0]);
                  const Value next = after_step(Dense(x[2], sequence.dim(2), seed) + Gather(x[3], x[0]));
                  return Values{DynamicUpdateSlice(x[1], ExpandDims(next, 0), {x[0], zero, zero}), next};
                })[0];
}

class Case {
 public:
  Case(std::vector<Tensor> arguments, const Body& body)
      : arguments_(std::move(arguments)),
        computation_(Trace(arguments_, body)),
        optimized_(cpu::RunPasses(computation_, Workers(1))) {}

  std::vector<Tensor> Run(int threads) const {
    return Execute(*cpu::Compile(computation_, {Workers(threads)}), *computation_, arguments_);
  }

  void ExpectOneAnswer() const {
    const std::vector<Tensor> alone = Run(1);
    EXPECT_TRUE(TensorsAgree(alone[0], ir::Interpret(*computation_, arguments_)[0], {1e-3, 1e-3}));
    for (const int threads : {2, 3, 4})
      EXPECT_TRUE(Identical(Run(threads)[0], alone[0])) << threads << " threads";
  }

  bool SplitsWhole() const { return cpu::FindBatchPieces(*optimized_, 2).has_value(); }

  bool SplitsALoop() const {
    for (const auto& x : optimized_->instructions()) {
      if (cpu::IsRecurrentCell(*x) && cpu::FindLoopPieces(*cpu::LoopAlone(*x), 2)) return true;
    }
    return false;
  }

  bool ReplicatesALoop() const {
    const auto is_replicated = [&](const auto& x) {
      return cpu::IsRecurrentCell(*x) && cpu::FindReplicas(*x, 2);
    };
    return std::any_of(optimized_->instructions().begin(), optimized_->instructions().end(), is_replicated);
  }

  bool PairsLoops() const {
    const cpu::Accesses accesses(*optimized_, {});
    std::vector<cpu::Group> groups = cpu::FormGroups(*optimized_, accesses);
    cpu::PairLoops(accesses, 2, groups);
    return std::any_of(groups.begin(), groups.end(), [](const cpu::Group& x) { return x.runs_beside_next; });
  }

 private:
  std::vector<Tensor> arguments_;
  ir::ComputationPtr computation_;
  ir::ComputationPtr optimized_;
};

TEST(SideBySide, ARecurrentNetworkRunsInPiecesOfItsBatch) {
  // The second has as many rows as steps.
  for (const int64_t batch : {int64_t{4}, kSteps, int64_t{13}}) {
    const Case network({Floats({batch, kSteps, 5})}, [](const Values& x) {
      const Value states = Recurrent(Dense(Transpose(x[0], {1, 0, 2}), kUnits));
      const Value scores = Exp(Dense(Transpose(Reverse(states, {0}), {1, 0, 2}), 3));
      return Values{scores / ReduceSum(scores, {2}, true)};
    });
    EXPECT_TRUE(network.SplitsWhole());
    network.ExpectOneAnswer();
  }
}

TEST(SideBySide, ALoopIsSplitAloneWhereRowsMeetAfterIt) {
  const Case network({Floats({kSteps, 7, kUnits})}, [](const Values& x) {
    const Value states = Recurrent(x[0]);
    return Values{Transpose(states - ReduceSum(states, {1}, true), {1, 0, 2})};
  });
  EXPECT_FALSE(network.SplitsWhole());
  EXPECT_TRUE(network.SplitsALoop());
  network.ExpectOneAnswer();
}

TEST(SideBySide, ALoopWhoseRowsMeetStaysWhole) {
  const std::vector<std::function<Value(Value)>> mixers = {
      [](Value h) { return h - ReduceMax(h, {0}, true); },
      [](Value h) { return Reverse(h, {0}); },
      [](Value h) {
        return ir::Concat({SliceAxis(h, 0, 1, 5), SliceAxis(h, 0, 0, 1)}, 0);
      },
      [](Value h) {
        return Reshape(Transpose(h, {1, 0}), h.dims());
      },
      [](Value h) { return h + h.builder().Iota(DType::kF32, h.dims(), 0); },
      [](Value h) { return h + h.builder().Constant(Floats(h.dims())); }};
  for (const auto& mix : mixers) {
    const Case network({Floats({kSteps, 6, kUnits})}, [&](const Values& x) {
      return Values{Transpose(Recurrent(x[0], 2, mix), {1, 0, 2})};
    });
    EXPECT_FALSE(network.SplitsWhole() || network.SplitsALoop());
    network.ExpectOneAnswer();
  }
}

TEST(SideBySide, LoopsArePairedUnlessOneNeedsTheOther) {
  const Case both_ways({Floats({24, 1, kUnits})}, [](const Values& x) {
    const Value forward = Dense(Recurrent(x[0]), 8);
    return Values{forward + Dense(Recurrent(Sin(Reverse(x[0], {0})), 3), 8)};
  });
  EXPECT_TRUE(both_ways.PairsLoops());
  both_ways.ExpectOneAnswer();

  const Case stacked({Floats({24, 1, kUnits})},
                     [](const Values& x) { return Values{Recurrent(Sin(Recurrent(x[0])), 3)}; });
  EXPECT_FALSE(stacked.PairsLoops());
}

TEST(SideBySide, ReplicasOfALoopGiveOneAnswerHoweverTheyKeepPace) {
  for (const int64_t batch : {1, 3}) {
    const Case network({Floats({40, batch, 264})}, [](const Values& x) { return Values{Recurrent(x[0])}; });
    EXPECT_TRUE(network.ReplicatesALoop());
    network.ExpectOneAnswer();
    // Callers that compete for the pool leave some replicas late, and some without a thread.
    const Tensor expected = network.Run(1)[0];
    std::vector<std::jthread> callers;
    for (int i = 0; i < 3; ++i) {
      callers.emplace_back([&, i] {
        for (int run = 0; run < 10 * (i + 1); ++run) EXPECT_TRUE(Identical(network.Run(2 + i)[0], expected));
      });
    }
  }
}

TEST(SideBySide, AFailedCheckNamesItsPlaceInTheWholeBatch) {
  const Body look_up = [](const Values& x) {
    Check(x[0] < 50, Code::kInvalidArgument, "id{index} is {}", {x[0]});
    const Value fields = Gather(x[0].builder().Constant(Floats({50, 32})), x[0]);
    const Value pairs = MatMul(fields, Transpose(fields, {0, 2, 1}));
    return Values{Dense(Dense(Collapse(pairs, 1, 3), 200), 1)};
  };
  const Tensor ids = Random(1).Integers({DType::kI32, {21, 12}}, 0, 49);
  const Case network({ids}, look_up);
  EXPECT_TRUE(network.SplitsWhole());
  network.ExpectOneAnswer();

  ids.data<int32_t>()[20 * 12 + 3] = 77;
  try {
    network.Run(2);
    FAIL();
  } catch (const Error& error) {
    EXPECT_EQ(error.message(), "id[20,3] is 77");
  }
}

}  // namespace
}  // namespace millrace::testing

#include <numeric>

#include "service/support.h"

namespace millrace::service {
namespace {

using Rows = std::vector<Floats>;

// Replica r gets rows[r], and gives row r of the result.
Rows OnReplicas(const Rows& rows, const std::function<Op(Builder&, Op)>& body) {
  const int replicas = static_cast<int>(rows.size());
  Service service({.cpu_devices = replicas});
  const DeviceHandle all = service.FindDevices("CPU", replicas);
  std::vector<Literal> values;
  for (const Floats& row : rows) values.push_back(Vector(row));
  const DataHandle result = service.Execute(Make(values[0].shape(), body, replicas),
                                            {service.TransferToReplicas(values, all)}, {all});
  Rows results;
  for (int r = 0; r < replicas; ++r)
    results.push_back(service.TransferFromDevice(result, r).ToVector<float>());
  return results;
}

const Rows kTwo = {{1, 2}, {10, 20}};
const Rows kFour = {{1, 2}, {3, 4}, {5, 6}, {7, 8}};

Computation ForTwo(const std::function<Op(Builder&, Op)>& body) { return Make(F32({2}), body, 2); }
Op Itself(Builder& /*builder*/, Op x) { return x; }
Op Summed(Builder& /*builder*/, Op x) { return AllReduce(x); }

TEST(Replicas, Collectives) {
  EXPECT_EQ(OnReplicas(kTwo, Summed), (Rows{{11, 22}, {11, 22}}));
  EXPECT_EQ(OnReplicas({{1, 2}}, Summed), (Rows{{1, 2}}));
  EXPECT_EQ(OnReplicas(kTwo, [](Builder& b, Op x) { return x + Convert(b.ReplicaId(), ElementType::kF32); }),
            (Rows{{1, 2}, {11, 21}}));
  EXPECT_EQ(OnReplicas(kTwo, [](Builder&, Op x) { return AllGather(x, 0); }), Rows(2, {1, 2, 10, 20}));
  EXPECT_EQ(OnReplicas(kTwo, [](Builder&, Op x) { return ReduceScatter(x, 0); }), (Rows{{11}, {22}}));
  EXPECT_EQ(OnReplicas(kTwo, [](Builder&, Op x) { return AllToAll(x, 0); }), (Rows{{1, 10}, {2, 20}}));
  EXPECT_EQ(OnReplicas(kFour,
                       [](Builder&, Op x) {
                         return CollectivePermute(x, {{0, 1}, {1, 3}});
                       }),
            (Rows{{0, 0}, {1, 2}, {0, 0}, {3, 4}}));
}

TEST(Replicas, GroupsKeepTheirOwnOrder) {
  EXPECT_EQ(OnReplicas(kFour,
                       [](Builder&, Op x) {
                         return ReduceScatter(x, 0, Reduction::kProduct, {{3, 0}, {1, 2}});
                       }),
            (Rows{{16}, {15}, {24}, {7}}));
  EXPECT_TRUE(IsRefused("each of the 4 replicas once", [] {
    OnReplicas(kFour, [](Builder&, Op x) { return AllGather(x, 0, {{0, 1}, {1, 2}}); });
  }));
  EXPECT_TRUE(IsRefused("repeats", [] {
    OnReplicas(kTwo, [](Builder&, Op x) { return CollectivePermute(x, {{0, 1}, {1, 1}}); });
  }));
}

TEST(Replicas, AllAddInOneOrder) { EXPECT_EQ(OnReplicas({{1e8}, {1}, {-1e8}, {1}}, Summed), Rows(4, {1})); }

TEST(Replicas, ALargeAllReduceIsSplitAndAddsInTheSameOrder) {
  constexpr size_t kSize = 40'001;
  Rows rows = {Floats(kSize, 1e8), Floats(kSize, 1), Floats(kSize, -1e8), Floats(kSize)};
  std::iota(rows[3].begin(), rows[3].end(), 0);
  EXPECT_EQ(OnReplicas(rows, Summed), Rows(4, rows[3]));
}

TEST(Replicas, CollectivesFeedEachOtherThroughCalls) {
  EXPECT_EQ(OnReplicas(kTwo,
                       [](Builder& b, Op x) {
                         const Op square = x * x;
                         return b.Call(ForTwo(Summed), {AllReduce(square) - square}) + square +
                                AllReduce(b.Full(F32({2}), 1));
                       }),
            (Rows{{104, 410}, {203, 806}}));
}

TEST(Replicas, LoopsAndBranchesHoldCollectives) {
  const Computation is_small =
      ForTwo([](Builder&, Op x) { return AllReduce(Reduce(x < 80, Reduction::kAll, {0}), Reduction::kAll); });
  EXPECT_EQ(
      OnReplicas(
          kTwo,
          [&](Builder& b, Op x) {
            const Op last = While(is_small, ForTwo(Summed), x);
            return Conditional(b.Call(is_small, {last}), {ForTwo(Itself), ForTwo(Summed)}, {x, last + x});
          }),
      Rows(2, {99, 198}));
}

TEST(Replicas, AFailureEndsTheOthers) {
  const auto fail_on_second = [](Builder& b) { Check(Equal(b.ReplicaId(), 0), "the second gives up"); };
  EXPECT_TRUE(IsRefused("replica 1: the second gives up", [&] {
    OnReplicas(kTwo, [&](Builder& b, Op x) {
      fail_on_second(b);
      return AllReduce(AllReduce(x));
    });
  }));
  EXPECT_TRUE(IsRefused("replica 1: the second gives up", [&] {
    OnReplicas(kTwo, [&](Builder& b, Op) {
      fail_on_second(b);
      return Spin(-Convert(b.ReplicaId(), ElementType::kF32));
    });
  }));
}

TEST(Replicas, DisagreementIsAnErrorAndNoHang) {
  const auto diverge = [](const Computation& second) {
    return [=] {
      OnReplicas(kTwo, [&](Builder& b, Op x) {
        return Conditional(Equal(b.ReplicaId(), 0), {ForTwo(Summed), second}, {x, x});
      });
    };
  };
  EXPECT_TRUE(Throws(StatusCode::kAborted, "replica 1 never reaches", diverge(ForTwo(Itself))));
  EXPECT_TRUE(Throws(StatusCode::kAborted, "different collectives", diverge(ForTwo(Summed))));
}

TEST(Replicas, TheirNumberMustBeTheComputations) {
  EXPECT_TRUE(IsRefused("built for 2 replicas", [] { Service().Compile(ForTwo(Summed)); }));
  EXPECT_TRUE(IsRefused("built for 2 replicas", [] {
    Make(F32({2}), [](Builder& b, Op x) { return b.Call(ForTwo(Summed), {x}); });
  }));
}

}  // namespace
}  // namespace millrace::service

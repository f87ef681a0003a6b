#include "devices/discovery.h"
#include "service/support.h"

namespace millrace::service {
namespace {

// Two replicas on the type that the parameter names, which share a device if it has only one.
class OnDevices : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (DevicesOfType(GetParam()).devices.empty()) GTEST_SKIP() << DevicesOfType(GetParam()).reason;
    both_ = service_.FindDevices(GetParam(), 2);
    start_ = service_.TransferToReplicas({Vector({1, 2}), Vector({10, 20})}, both_);
  }

  static Computation ForTwo(const std::function<Op(Builder&, Op)>& body) { return Make(F32({2}), body, 2); }
  Floats Read(DataHandle data, int replica) const {
    return service_.TransferFromDevice(data, replica).ToVector<float>();
  }

  Service service_{{.other_devices = 2}};
  DeviceHandle both_;
  DataHandle start_;
};

TEST_P(OnDevices, ValuesPassFromOneExecutionToTheNext) {
  const Computation step = ForTwo([](Builder& b, Op x) {
    return AllReduce(x) + AllToAll(x, 0) * Convert(b.ReplicaId(), ElementType::kF32);
  });
  const DataHandle first = service_.Execute(step, {start_}, {both_});
  const DataHandle second = service_.ExecuteAsync(step, {first}, {both_}).Wait();
  EXPECT_EQ(Read(first, 1), (Floats{13, 42}));
  EXPECT_EQ(Read(second, 0), (Floats{24, 64}));
  EXPECT_EQ(Read(second, 1), (Floats{46, 106}));
  EXPECT_EQ(service_.devices().at(2), std::string(GetParam()) + ":1");
}

TEST_P(OnDevices, LoopsAndBranchesHoldCollectives) {
  const Computation is_small =
      ForTwo([](Builder&, Op x) { return Reduce(AllReduce(x) < 80, Reduction::kAll, {0}); });
  const Computation sum = ForTwo([](Builder&, Op x) { return AllReduce(x); });
  const Computation whole = ForTwo([&](Builder& b, Op x) {
    const Op last = While(is_small, sum, x);
    return Conditional(b.Call(is_small, {x}), {sum, sum}, {last, x});
  });
  EXPECT_EQ(Read(service_.Execute(whole, {start_}, {both_}), 1), (Floats{44, 88}));
}

TEST_P(OnDevices, AFailedCheckEndsBothReplicas) {
  const Computation checked = ForTwo([](Builder&, Op x) {
    Check(x < 5, "too large");
    return AllReduce(x);
  });
  EXPECT_TRUE(IsRefused("replica 1: too large", [&] { service_.Execute(checked, {start_}, {both_}); }));
}

TEST_P(OnDevices, AValueServesOnlyItsOwnDevices) {
  const Computation negate = Make(F32({2}), [](Builder&, Op x) { return -x; });
  EXPECT_TRUE(IsRefused("has no buffer on CPU:0", [&] { service_.Execute(negate, {start_}); }));
  EXPECT_TRUE(IsRefused("not of one kind", [&] { service_.Compile(negate, {{0, both_.devices[0]}}); }));
  EXPECT_EQ(Read(service_.Execute(negate, {start_}, {{{both_.devices[1]}}}), 0), (Floats{-10, -20}));
}

INSTANTIATE_TEST_SUITE_P(, OnDevices, ::testing::Values("GPU", "SYCL"),
                         [](const auto& type) { return std::string(type.param); });

}  // namespace
}  // namespace millrace::service

// What a plan asks of a driver that runs nothing.

#include <gtest/gtest.h>

#include <cstdlib>

#include "gpu/dialect.h"
#include "gpu/gpu_device.h"
#include "gpu/on_sycl.h"
#include "gpu_runtime/fake_driver.h"

namespace millrace::gpu {
namespace {

using ir::Values;
using testing::Body;
using Log = std::vector<std::string>;

class LoggingDriver final : public FakeDriver {
 public:
  const Dialect& dialect() const override { return CudaDialect(); }
  std::string Compile(std::string_view text) override {
    source = text;
    return FakeDriver::Compile(text);
  }
  void Upload(std::byte* to, const std::byte* host, size_t bytes) override {
    uploaded += bytes;
    FakeDriver::Upload(to, host, bytes);
  }
  void Download(std::byte* host, const std::byte* from, size_t bytes) override {
    ++downloads;
    FakeDriver::Download(host, from, bytes);
  }
  void Enqueue(const Launch& launch) override {
    std::string& line = log.emplace_back(fmt::format("kernel {}", launch.kernel));
    for (const uint64_t argument : launch.arguments) line += fmt::format(" {}", argument);
  }
  std::unique_ptr<VendorCall> AskVendor(const ir::Instruction& /*product*/, bool left_is_swapped,
                                        bool right_is_swapped) override {
    return std::make_unique<Canned>(*this,
                                    Log{fmt::format("vendor {} {}", left_is_swapped, right_is_swapped)});
  }
  std::unique_ptr<Recording> Record(FunctionRef<void()> enqueue) override {
    Log before = std::exchange(log, {});
    enqueue();
    ++recordings;
    return std::make_unique<Canned>(*this, std::exchange(log, std::move(before)));
  }

  Log log;
  std::string source;
  size_t uploaded = 0;
  int downloads = 0;
  int recordings = 0;

 private:
  struct Canned final : Recording, VendorCall {
    Canned(LoggingDriver& driver, Log lines) : driver(driver), lines(std::move(lines)) {}
    void Replay() const override { driver.log.insert(driver.log.end(), lines.begin(), lines.end()); }
    size_t workspace_bytes() const override { return 0; }
    void Enqueue(const std::byte* /*left*/, const std::byte* /*right*/, std::byte* /*result*/,
                 std::byte* /*workspace*/) const override {
      Replay();
    }

    LoggingDriver& driver;
    Log lines;
  };
};

class Plans : public ::testing::Test {
 protected:
  Plans() : driver_(*new LoggingDriver), device_(MakeDevice(std::unique_ptr<Driver>(&driver_))) {
    static auto* const kDevices = new std::vector<Device*>;
    kDevices->push_back(&device_);
    setenv("MILLRACE_CACHE_LIMIT", "0", 1);
  }
  ~Plans() override { unsetenv("MILLRACE_CACHE_LIMIT"); }

  std::unique_ptr<ir::Executable> Compile(const Tensor& x, const Body& body,
                                          std::vector<ir::Donation> donations = {}) {
    return device_.Compile(testing::Trace({x}, body), {Workers(1), std::move(donations)});
  }
  // Leaves the calls in the log.
  Tensor Run(const ir::Executable& plan, const Tensor& x) {
    driver_.log.clear();
    const Tensor* argument = &x;
    Tensor result;
    plan.Run({&argument, 1}, {&result, 1}, {});
    return result;
  }
  Tensor OnDevice(DType dtype, Dims dims) {
    return Tensor::AllocateIn(*device_.memory(), dtype, std::move(dims));
  }
  bool SourceHas(std::string_view text) const {
    return driver_.source.find(text, driver_.source.find(" kernel0(")) != std::string::npos;
  }

  LoggingDriver& driver_;
  Device& device_;
};

Values CountedSquares(const Values& p) {
  const std::vector<Tensor> state = {Tensor::Scalar(0), Tensor(DType::kF32, p[0].dims())};
  const auto condition = testing::Trace(state, [](const Values& s) { return Values{s[0] < 10}; });
  const auto body = testing::Trace(state, [](const Values& s) {
    return Values{s[0] + 1, s[1] * s[1] + Cast(s[0], DType::kF32)};
  });
  return {p[0].builder().While(condition, body, Values{p[0].builder().Zeros(DType::kI32, {}), p[0]})[1]};
}

TEST_F(Plans, ACountedLoopNeverWaitsAndNeedsNoKernelToCount) {
  const Tensor x = OnDevice(DType::kF32, {8});
  Run(*Compile(x, CountedSquares), x);
  EXPECT_EQ(driver_.log.size(), 10);
  EXPECT_EQ(driver_.downloads, 0);
}

TEST_F(Plans, AddressesThatComeBackAreRecordedOnceAndReplayed) {
  const Tensor x = OnDevice(DType::kF32, {8});
  const auto plan = Compile(x, CountedSquares);
  Run(*plan, x);
  const Log direct = driver_.log;
  EXPECT_EQ(driver_.recordings, 0);
  for (int run = 0; run < 3; ++run) Run(*plan, x);
  EXPECT_EQ(driver_.recordings, 1);
  EXPECT_EQ(driver_.log, direct);

  const Tensor held = Run(*plan, x);
  Run(*plan, x);
  EXPECT_NE(driver_.log, direct);
}

TEST_F(Plans, ManyChecksMakeOneLaunchAndOneWait) {
  const Tensor x = OnDevice(DType::kI32, {8});
  const auto body = [](const Values& p) {
    for (int i = 1; i < 9; ++i) Check(NotEqual(p[0] + i, 0), Code::kOutOfRange, "{}", {p[0] + i});
    return Values{-p[0]};
  };
  Run(*Compile(x, body), x);
  EXPECT_EQ(driver_.log.size(), 1);
  EXPECT_EQ(driver_.downloads, 1);
}

TEST_F(Plans, ConstantsAreUploadedOnceForAllPlans) {
  Tensor weights = Tensor::Zeros(DType::kF32, {64, 64});
  weights.data<float>()[7] = 1;
  const auto layer = [&](const Values& p) { return Values{MatMul(p[0], p[0].builder().Constant(weights))}; };
  const auto one = Compile(OnDevice(DType::kF32, {1, 64}), layer);
  const auto many = Compile(OnDevice(DType::kF32, {20, 64}), layer);
  EXPECT_EQ(driver_.uploaded, weights.byte_size());
}

TEST_F(Plans, OtherBatchSizesShareTheirKernels) {
  const auto body = [](const Values& p) { return Values{Exp(Reverse(p[0], {1}))}; };
  for (const int64_t rows : {1000, 1234, 5000}) Compile(OnDevice(DType::kF32, {rows, 16}), body);
  EXPECT_EQ(driver_.compilations, 1);
}

TEST_F(Plans, ReverseMovesSixteenBytesAtOnce) {
  for (const DType dtype : {DType::kBool, DType::kI32, DType::kC64}) {
    Compile(OnDevice(dtype, {1 << 16}), [](const Values& p) { return Values{Reverse(p[0], {0})}; });
    const size_t lanes = 16 / ElementSize(dtype);
    EXPECT_TRUE(SourceHas(fmt::format("Load<{}>", lanes)) && SourceHas(fmt::format("Store<{}>", lanes)));
    EXPECT_FALSE(SourceHas("p0[")) << driver_.source;
  }
}

TEST_F(Plans, IndicesAreWideOnlyWhereSizesNeedIt) {
  for (const int64_t rows : {1 << 14, 1 << 17}) {
    Compile(OnDevice(DType::kU8, {1 << 16}), [&](const Values& p) {
      return Values{BroadcastTo(p[0], {rows, 1 << 16})};
    });
    EXPECT_TRUE(SourceHas(rows == 1 << 14 ? "typedef u32 I" : "typedef u64 I"));
  }
}

TEST_F(Plans, OnlyALargeProductGoesToTheVendor) {
  const auto gram = [](const Values& p) { return Values{MatMul(p[0], Transpose(p[0], {1, 0}))}; };
  const Tensor large = OnDevice(DType::kF32, {512, 1024});
  Run(*Compile(large, gram), large);
  EXPECT_EQ(driver_.log, Log{"vendor false true"});
  const Tensor small = OnDevice(DType::kF32, {64, 64});
  Run(*Compile(small, gram), small);
  EXPECT_TRUE(driver_.log.at(0).starts_with("kernel"));
}

TEST_F(Plans, ADonatedArgumentIsUpdatedInPlaceUnlessItIsShared) {
  const Tensor x = OnDevice(DType::kF32, {100});
  const auto plan = Compile(x, [](const Values& p) { return Values{p[0] + 1}; }, {{0, 0}});
  const Tensor in_place = Run(*plan, x);
  EXPECT_EQ(in_place.bytes(), x.bytes());
  EXPECT_NE(Run(*plan, x).bytes(), x.bytes());
}

TEST_F(Plans, APlanSurvivesRunningOutOfMemory) {
  const Tensor x = OnDevice(DType::kU8, {3 << 20});
  const auto plan = Compile(x, [](const Values& p) { return Values{p[0] + 1}; });
  Tensor held = Run(*plan, x);
  try {
    Run(*plan, x);
    ADD_FAILURE() << "three arrays do not fit";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Code::kResourceExhausted);
  }
  held = {};
  EXPECT_EQ(Run(*plan, x).size(), x.size());
}

}  // namespace
}  // namespace millrace::gpu

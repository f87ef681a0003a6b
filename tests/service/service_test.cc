#include <thread>

#include "service/support.h"

namespace millrace::service {
namespace {

class ServiceTest : public ::testing::Test {
 protected:
  Floats Read(DataHandle data) const { return service_.TransferFromDevice(data).ToVector<float>(); }
  DataHandle Scalar(float value, int device = 0) {
    return service_.TransferToDevice(Literal::Scalar(value), {{device}});
  }

  Service service_{{.cpu_devices = 2}};
  const Computation twice_ = Make(F32({}), [](Builder&, Op x) { return x * 2; });
  const Computation spin_ = Make(F32({}), [](Builder&, Op x) { return Spin(x); });
};

TEST_F(ServiceTest, AResultIsTheNextArgumentAndIsCompiledOnce) {
  DataHandle x = Scalar(1);
  for (int i = 0; i < 5; ++i) service_.Unregister(std::exchange(x, service_.Execute(twice_, {x})));
  EXPECT_EQ(Read(x), Floats{32});
  EXPECT_EQ(service_.compilation_count(), 1);
  EXPECT_EQ(service_.handle_count(), 1);
}

TEST_F(ServiceTest, ElementsOutliveTheirTuple) {
  const DataHandle tuple =
      service_.TransferToDevice(Literal::Tuple({Vector({1, 2}), Literal::Tuple({Vector({3})})}));
  const std::vector<DataHandle> elements = service_.DeconstructTuple(tuple);
  service_.Unregister(tuple);
  EXPECT_EQ(Read(elements[0]), (Floats{1, 2}));
  EXPECT_EQ(service_.GetShape(elements[1]), Shape::Tuple({F32({1})}));
  EXPECT_TRUE(IsRefused("expected a tuple", [&] { service_.DeconstructTuple(elements[0]); }));
}

TEST_F(ServiceTest, ValidatesBeforeAnythingIsCompiled) {
  const DataHandle x = Scalar(1);
  const DataHandle vector = service_.TransferToDevice(Vector({1, 2}));
  EXPECT_TRUE(IsRefused("takes 1 arguments, got 2", [&] { service_.Execute(twice_, {x, x}); }));
  EXPECT_TRUE(
      IsRefused("argument 0: expected f32[], got f32[2]", [&] { service_.ExecuteAsync(twice_, {vector}); }));
  EXPECT_TRUE(IsRefused("no buffer on CPU:1", [&] { service_.Execute(twice_, {x}, {{{1}}}); }));
  EXPECT_TRUE(IsRefused("no device 2", [&] { service_.Execute(twice_, {x}, {{{2}}}); }));
  EXPECT_TRUE(IsRefused("twice", [&] { service_.Execute(twice_, {x}, {{{0, 0}}}); }));
  EXPECT_TRUE(IsRefused("gives f32[], but s32[] was requested",
                        [&] { service_.Execute(twice_, {x}, {.result_shape = I32({})}); }));
  EXPECT_TRUE(IsRefused("no replica 1", [&] { service_.TransferFromDevice(x, 1); }));
  EXPECT_TRUE(Throws(StatusCode::kNotFound, "'CPU:0', 'CPU:1'", [&] { service_.FindDevices("TPU"); }));
  EXPECT_TRUE(Throws(StatusCode::kNotFound, "handle", [&] { Service().GetShape(x); }));
  service_.Unregister(x);
  EXPECT_TRUE(Throws(StatusCode::kNotFound, "unregistered", [&] { service_.Execute(twice_, {x}); }));
  EXPECT_TRUE(Throws(StatusCode::kNotFound, "unregistered", [&] { service_.Unregister(x); }));
  EXPECT_EQ(service_.compilation_count(), 0);
}

TEST_F(ServiceTest, ABufferOutlivesItsHandleWhileAnExecutionNeedsIt) {
  const Execution busy = service_.ExecuteAsync(spin_, {Scalar(0)});
  const DataHandle x = Scalar(21);
  const Execution waiting = service_.ExecuteAsync(twice_, {x});
  service_.Unregister(x);
  EXPECT_FALSE(waiting.is_done());
  busy.Cancel();
  EXPECT_TRUE(Throws(StatusCode::kCancelled, "cancelled", [&] { busy.Wait(); }));
  EXPECT_EQ(Read(waiting.Wait()), Floats{42});
  waiting.Cancel();
  EXPECT_EQ(waiting.Wait().id, waiting.Wait().id);
}

TEST_F(ServiceTest, DevicesRunAtOnce) {
  const Execution busy = service_.ExecuteAsync(spin_, {Scalar(0)});
  EXPECT_EQ(Read(service_.ExecuteAsync(twice_, {Scalar(4, 1)}, {{{1}}}).Wait()), Floats{8});
  EXPECT_FALSE(busy.is_done());
  busy.Cancel();

  const ExecuteRequest first = {twice_, {Scalar(1)}};
  const std::vector<DataHandle> results =
      service_.ExecuteParallel({first, {twice_, {Scalar(5, 1)}, {{{1}}}}});
  EXPECT_EQ(Read(results[0]), Floats{2});
  EXPECT_EQ(Read(results[1]), Floats{10});
  EXPECT_TRUE(IsRefused("two requests ask for CPU:0", [&] { service_.ExecuteParallel({first, first}); }));
}

TEST_F(ServiceTest, AFailureStopsWhatRunsInParallel) {
  const Computation failing = Make(F32({}), [](Builder&, Op x) {
    Check(x > 0, "not positive");
    return x;
  });
  EXPECT_TRUE(IsRefused("not positive", [&] {
    service_.ExecuteParallel({{spin_, {Scalar(0)}}, {failing, {Scalar(0, 1)}, {{{1}}}}});
  }));
}

TEST_F(ServiceTest, ServesManyThreads) {
  const DeviceHandle both = service_.FindDevices("cpu", 2);
  const Computation sum = Make(
      F32({}), [](Builder&, Op x) { return AllReduce(x); }, 2);
  const DataHandle x = service_.TransferToDevice(Literal::Scalar(3.0f), both);
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      const ExecuteOptions options = {{{i % 2, 1 - i % 2}}};
      for (int round = 0; round < 25; ++round) {
        const DataHandle y =
            i < 2 ? service_.Execute(sum, {x}, options) : service_.ExecuteAsync(sum, {x}, options).Wait();
        EXPECT_EQ(Read(y), Floats{6});
        service_.Unregister(y);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(service_.compilation_count(), 1);
}

}  // namespace
}  // namespace millrace::service

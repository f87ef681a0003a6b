#include <sys/wait.h>
#include <unistd.h>

#include <numeric>
#include <thread>

#include "cuda/driver/support.h"
#include "gpu/runtime/kernel_cache.h"
#include "support/errors.h"

namespace millrace::gpu::cuda {
namespace {

using testing::FailsWith;
using Ints = std::vector<int32_t>;

constexpr std::string_view kSource = R"(
extern "C" __global__ void add(int* numbers, long long amount) { numbers[threadIdx.x] += amount; }
extern "C" __global__ void round_twice(float* x) { x[0] = x[0] * x[1] + x[2]; }
)";

void Start(int kernel, const Tensor& tensor, uint64_t amount = 0) {
  const std::string names[] = {"add", "round_twice"};
  const uint64_t arguments[] = {AddressOf(tensor.bytes()), amount};
  const std::shared_ptr<Library> library = LoadKernels(TheDriver(), kSource, names);
  TheDriver().Enqueue(
      {library.get(), kernel, 1, kernel == 0 ? static_cast<int>(tensor.size()) : 1, arguments});
}

void Add(const Tensor& numbers, int amount) { Start(0, numbers, amount); }
Tensor OnDevice(const Ints& numbers) { return Tensor::Vector(numbers).In(ThePool()); }
bool Holds(const Tensor& tensor, const Ints& numbers) {
  return Identical(tensor.OnHost(), Tensor::Vector(numbers));
}

TEST(CudaDriver, CopiesOfAnySizeArriveThoughTheirSourceChangesAtOnce) {
  std::vector<Tensor> copies;
  const auto pattern = [](int size) {
    Ints numbers(size);
    std::iota(numbers.begin(), numbers.end(), size);
    return numbers;
  };
  for (const int size : {0, 1, 1000, 65'537, 300'000, 5'000'001, 3, 900'000}) {
    const Tensor source = Tensor::Vector(pattern(size));
    copies.push_back(source.In(ThePool()));
    std::fill_n(source.data<int32_t>(), size, -1);
  }
  for (const Tensor& copy : copies) EXPECT_TRUE(Holds(copy, pattern(copy.size()))) << copy.size();
}

TEST(CudaDriver, AProductIsRoundedBeforeItIsAdded) {
  const float nearly_one = 1 + 0x1p-12f;
  const Tensor x = Tensor::Vector<float>({nearly_one, nearly_one, -1}).In(ThePool());
  Start(1, x);
  EXPECT_EQ(x.OnHost().data<float>()[0], 0x1p-11f);
  EXPECT_NE(TheDriver().CompilerName().find("--fmad=false"), std::string::npos);
}

TEST(CudaDriver, BadSourceAndBadLaunchesAreErrors) {
  EXPECT_TRUE(
      FailsWith(Code::kInternal, "\"nonsense\" is undefined", [] { TheDriver().Compile("nonsense x;"); }));
  const std::string absent[] = {"absent"};
  EXPECT_TRUE(
      FailsWith(Code::kInternal, "cuModuleGetFunction", [&] { LoadKernels(TheDriver(), kSource, absent); }));
  EXPECT_TRUE(FailsWith(Code::kInternal, "cuLaunchKernel", [] { Add(OnDevice(Ints(2000)), 1); }));
}

TEST(CudaDriver, AFullDeviceStaysUsable) {
  const size_t too_much = TheDriver().description().memory_bytes + 1;
  EXPECT_TRUE(FailsWith(Code::kResourceExhausted, "GPU:0", [&] { ThePool()->Allocate(too_much); }));
  const Tensor numbers = OnDevice({1, 2});
  Add(numbers, 1);
  EXPECT_TRUE(Holds(numbers, {2, 3}));
}

TEST(CudaDriver, FreeingAndUnloadingWaitForQueuedWork) {
  const Tensor numbers = OnDevice({1, 2});
  Add(OnDevice({3}), 1);
  ThePool()->ReleaseSpares();
  const std::string names[] = {"add"};
  const uint64_t arguments[] = {AddressOf(numbers.bytes()), 5};
  TheDriver().Enqueue({TheDriver().Load(TheDriver().Compile(kSource), names).get(), 0, 1, 2, arguments});
  EXPECT_TRUE(Holds(numbers, {6, 7}));
}

TEST(CudaDriver, LeavesTheThreadAsItWas) {
  EXPECT_TRUE(Holds(OnDevice({1}), {1}));
  CUcontext current = nullptr;
  MILLRACE_CUDA(cuCtxGetCurrent, &current);
  EXPECT_EQ(current, nullptr);
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  MILLRACE_CUDA(cuThreadExchangeStreamCaptureMode, &mode);
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

// The host's own use of the device.
struct HostContext {
  HostContext() {
    TheDriver();
    MILLRACE_CUDA(cuDevicePrimaryCtxRetain, &context, 0);
    MILLRACE_CUDA(cuCtxPushCurrent, context);
  }
  ~HostContext() { MILLRACE_TRY_CUDA(cuCtxPopCurrent, &context); }

  CUcontext context = nullptr;
};

TEST(CudaDriver, WorksWhileTheHostCaptures) {
  Add(OnDevice({1}), 1);
  const HostContext host;
  CUstream stream = nullptr;
  MILLRACE_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  MILLRACE_CUDA(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_TRUE(Holds(OnDevice(Ints(12'345, 7)), Ints(12'345, 7)));
  CUgraph graph = nullptr;
  MILLRACE_CUDA(cuStreamEndCapture, stream, &graph);
  MILLRACE_CUDA(cuGraphDestroy, graph);
}

TEST(CudaDriver, ARecordingHoldsOnlyItsOwnThreadsWork) {
  const Tensor numbers = OnDevice({1, 2});
  const Tensor copy = OnDevice({0, 0});
  const Tensor other = OnDevice({0});
  Add(other, 1);
  const std::unique_ptr<Recording> recording = TheDriver().Record([&] {
    Add(numbers, 10);
    std::thread([&] {
      Add(other, 1);
      EXPECT_TRUE(Holds(OnDevice(Ints(54'321, 7)), Ints(54'321, 7)));
      EXPECT_TRUE(Holds(other, {2}));
    }).join();
    TheDriver().Copy(copy.bytes(), numbers.bytes(), numbers.byte_size());
  });
  ASSERT_NE(recording, nullptr);
  EXPECT_TRUE(Holds(numbers, {1, 2}));
  for (int i = 0; i < 3; ++i) recording->Replay();
  EXPECT_TRUE(Holds(copy, {31, 32}));
  EXPECT_TRUE(Holds(other, {2}));
}

TEST(CudaDriver, ARecordingThatFailsRunsNothingAndHarmsNoOther) {
  const Tensor numbers = OnDevice({1});
  Add(numbers, 1);
  EXPECT_TRUE(testing::IsInvalid(
      "given up", [&] { TheDriver().Record([&] { Add(numbers, 1), Require(false, "given up"); }); }));
  const auto spoil = [&] {
    std::thread([] {
      const HostContext host;
      EXPECT_NE(MILLRACE_CUDA_FIND(DriverLibrary(), cuCtxSynchronize)(), CUDA_SUCCESS);
    }).join();
    Add(numbers, 1);
  };
  EXPECT_EQ(TheDriver().Record(spoil), nullptr);
  TheDriver().Record([&] { Add(numbers, 100); })->Replay();
  EXPECT_TRUE(Holds(numbers, {102}));
}

TEST(CudaDriver, ManyThreadsShareIt) {
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([thread] {
      for (int size = 1; size < 1000; size += 37) {
        const Tensor numbers = OnDevice(Ints(size, thread));
        Add(numbers, 1);
        TheDriver().Record([&] { Add(numbers, size); })->Replay();
        EXPECT_TRUE(Holds(numbers, Ints(size, thread + 1 + size)));
      }
    });
  }
}

TEST(CudaDriver, AForkedChildGetsAnError) {
  Tensor numbers = OnDevice({1});
  const pid_t child = fork();
  if (child == 0) {
    const bool is_refused = FailsWith(Code::kFailedPrecondition, "fork before", [&] { numbers.OnHost(); });
    numbers = {};
    ThePool()->ReleaseSpares();
    _exit(is_refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(Holds(numbers, {1}));
}

}  // namespace
}  // namespace millrace::gpu::cuda

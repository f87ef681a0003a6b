#include "gpu/runtime/memory_pool.h"

#include <cstdlib>
#include <thread>

#include "base/tensor.h"
#include "gpu_runtime/fake_driver.h"
#include "support/errors.h"

namespace millrace::gpu {
namespace {

using testing::FailsWith;

constexpr size_t kMegabyte = 1 << 20;

class MemoryPoolTest : public ::testing::Test {
 protected:
  void TearDown() override {
    unsetenv("MILLRACE_DEVICE_MEMORY_LIMIT");
    EXPECT_EQ(driver_.held, 0);
  }

  FakeDriver driver_;
};

TEST_F(MemoryPoolTest, TakesOnlyWhatIsAskedForAndReusesIt) {
  MemoryPool pool(driver_);
  EXPECT_EQ(driver_.held, 0);
  const std::byte* first = Buffer::AllocateIn(pool, 100'000).data();
  EXPECT_LE(driver_.held, 112'500);
  EXPECT_EQ(Buffer::AllocateIn(pool, 100'100).data(), first);
  EXPECT_EQ(driver_.allocations, 1);
  EXPECT_NE(Buffer::AllocateIn(pool, 0).data(), nullptr);
}

TEST_F(MemoryPoolTest, KeepsAnEighthOfTheDeviceAndDropsTheOldest) {
  MemoryPool pool(driver_);
  for (size_t bytes = 1000; bytes < 4 * kMegabyte; bytes += bytes / 4) {
    Buffer::AllocateIn(pool, bytes);
    EXPECT_LE(driver_.held, FakeDriver::kBytes / 8);
  }
  Buffer::AllocateIn(pool, 5000);
  const int before = driver_.allocations;
  Buffer::AllocateIn(pool, 5000);
  EXPECT_EQ(driver_.allocations, before);
  EXPECT_EQ(pool.spare_bytes(), driver_.held);
}

TEST_F(MemoryPoolTest, GivesSparesBackBeforeItFailsAndWorksAfterwards) {
  MemoryPool pool(driver_);
  Buffer::AllocateIn(pool, kMegabyte / 2);
  Buffer all = Buffer::AllocateIn(pool, FakeDriver::kBytes);
  EXPECT_TRUE(FailsWith(Code::kResourceExhausted, "16 bytes on GPU:0", [&] { pool.Allocate(16); }));
  EXPECT_TRUE(FailsWith(Code::kResourceExhausted, "GPU:0", [&] { pool.Allocate(SIZE_MAX); }));
  all = {};
  const Tensor numbers = Tensor::Vector<int32_t>({1, 2, 3});
  EXPECT_TRUE(Identical(numbers.In(&pool).OnHost(), numbers));
  EXPECT_EQ(pool.used_bytes(), 0);
}

TEST_F(MemoryPoolTest, TheLimitCountsSparesToo) {
  setenv("MILLRACE_DEVICE_MEMORY_LIMIT", "1M", 1);
  MemoryPool pool(driver_);
  Buffer::AllocateIn(pool, kMegabyte / 2);
  const Buffer all = Buffer::AllocateIn(pool, kMegabyte);
  EXPECT_EQ(driver_.held, kMegabyte);
  EXPECT_TRUE(FailsWith(Code::kResourceExhausted, "LIMIT is 1048576", [&] { pool.Allocate(1); }));
}

TEST_F(MemoryPoolTest, RefusesALimitThatIsNoSize) {
  for (const char* setting : {"lots", "G", "-1", "1.5G", "1GG", "99999999999999G"}) {
    setenv("MILLRACE_DEVICE_MEMORY_LIMIT", setting, 1);
    EXPECT_TRUE(testing::IsInvalid("whole number", [&] { const MemoryPool pool(driver_); })) << setting;
  }
}

TEST_F(MemoryPoolTest, NoTwoThreadsGetOneBlock) {
  MemoryPool pool(driver_);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&pool, thread] {
      for (int i = 1; i < 500; ++i) {
        const Tensor numbers = Tensor::Vector(std::vector<int32_t>(i, thread));
        EXPECT_TRUE(Identical(numbers.In(&pool).OnHost(), numbers));
      }
    });
  }
}

}  // namespace
}  // namespace millrace::gpu

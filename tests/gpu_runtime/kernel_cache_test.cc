#include "gpu/runtime/kernel_cache.h"

#include <cstdlib>
#include <deque>
#include <filesystem>
#include <thread>

#include "base/files.h"
#include "gpu_runtime/fake_driver.h"
#include "support/errors.h"

namespace millrace::gpu {
namespace {

namespace fs = std::filesystem;

// A new driver finds nothing in memory, as in a new process.
FakeDriver& NewDriver() {
  static auto* const kDrivers = new std::deque<FakeDriver>;
  return kDrivers->emplace_back();
}

// How many times the compiler ran for it.
int Load(const std::string& source, FakeDriver& driver = NewDriver()) {
  const int before = driver.compilations;
  EXPECT_EQ(static_cast<FakeLibrary&>(*LoadKernels(driver, source, {})).binary, driver.label + source);
  return driver.compilations - before;
}

class KernelCacheTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(root_.data()), nullptr);
    setenv("MILLRACE_CACHE_DIR", root_.c_str(), 1);
  }
  void TearDown() override {
    unsetenv("MILLRACE_CACHE_LIMIT");
    fs::remove_all(root_);
  }

  std::string folder() const { return root_ + "/kernels"; }
  std::vector<fs::path> Entries() const { return {fs::directory_iterator(folder()), {}}; }

  std::string root_ = ::testing::TempDir() + "kernel_cache_XXXXXX";
};

TEST_F(KernelCacheTest, ThreadsShareOneCompilation) {
  FakeDriver& driver = NewDriver();
  std::array<std::shared_ptr<Library>, 4> libraries;
  {
    std::vector<std::jthread> threads;
    for (auto& library : libraries) threads.emplace_back([&] { library = LoadKernels(driver, "a", {}); });
  }
  EXPECT_EQ(driver.compilations, 1);
  for (const auto& library : libraries) EXPECT_EQ(library, libraries[0]);
}

TEST_F(KernelCacheTest, TheDiskRemembersBySourceAndCompiler) {
  EXPECT_EQ(Load("a"), 1);
  EXPECT_EQ(Load("a"), 0);
  EXPECT_EQ(Load("b"), 1);
  FakeDriver& newer = NewDriver();
  newer.compiler = "fake 2";
  EXPECT_EQ(Load("a", newer), 1);
  EXPECT_EQ(fs::status(folder()).permissions(), fs::perms::owner_all);
}

TEST_F(KernelCacheTest, ADamagedEntryIsRebuilt) {
  Load("some source");
  const std::string path = Entries().at(0);
  const std::string whole = ReadFile(path);
  for (size_t i = 0; i < whole.size(); i += 3) {
    std::string flipped = whole;
    flipped[i] ^= 1;
    WriteFile(path, i % 2 == 0 ? flipped : whole.substr(0, i));
    EXPECT_EQ(Load("some source"), 1) << i;
    EXPECT_EQ(ReadFile(path), whole);
  }
}

TEST_F(KernelCacheTest, AnEntryThatTheDeviceRefusesIsRebuilt) {
  Load("a");
  FakeDriver& other = NewDriver();
  other.label = "another binary of ";
  EXPECT_EQ(Load("a", other), 1);
}

TEST_F(KernelCacheTest, AFailureIsNotRemembered) {
  FakeDriver& driver = NewDriver();
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(testing::IsInvalid("compile", [&] { Load("nonsense", driver); }));
  EXPECT_EQ(driver.compilations, 2);
}

TEST_F(KernelCacheTest, WorksWithoutAFolder) {
  WriteFile(root_ + "/file", "");
  setenv("MILLRACE_CACHE_DIR", (root_ + "/file/below").c_str(), 1);
  EXPECT_EQ(Load("a"), 1);
  EXPECT_EQ(Load("a"), 1);
}

TEST_F(KernelCacheTest, IgnoresAFolderThatOthersCanWrite) {
  Load("a");
  fs::permissions(folder(), fs::perms::all);
  EXPECT_EQ(Load("a"), 1);
  Load("b");
  EXPECT_EQ(Entries().size(), 1);
}

TEST_F(KernelCacheTest, DropsTheLeastRecentlyUsed) {
  setenv("MILLRACE_CACHE_LIMIT", "5K", 1);
  const auto source = [](char letter) { return std::string(1000, letter); };
  for (const char letter : {'a', 'b', 'a', 'c'}) {
    Load(source(letter));
    for (const fs::path& entry : Entries())
      fs::last_write_time(entry, fs::last_write_time(entry) - std::chrono::hours(1));
  }
  EXPECT_EQ(Entries().size(), 2);
  EXPECT_EQ(Load(source('a')), 0);
  EXPECT_EQ(Load(source('b')), 1);
}

}  // namespace
}  // namespace millrace::gpu

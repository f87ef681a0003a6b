#include "checkpoint/writer.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <numeric>

#include "base/files.h"
#include "checkpoint/crc32c.h"
#include "checkpoint/reader.h"
#include "checkpoint/table.h"
#include "support/errors.h"

namespace {
// The process ends before this many more changes to a folder, as a killed one would.
int changes_left = -1;

void CountChange() {
  if (changes_left >= 0 && changes_left-- == 0) _exit(1);
}
}  // namespace

// These take the place of the C library's, for the whole test program.
extern "C" int rename(const char* from, const char* to) noexcept {
  CountChange();
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
extern "C" int unlink(const char* path) noexcept {
  CountChange();
  return unlinkat(AT_FDCWD, path, 0);
}

namespace millrace::checkpoint {
namespace {

class Checkpoint : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string Path(const std::string& name = "saved") const { return folder_ + "/" + name; }

  std::set<std::string> Files() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_))
      names.insert(entry.path().filename());
    return names;
  }

  // Saves "0", "1" and so on, in one shard each, all holding `version`.
  void SaveShards(int shards, int version) const {
    std::vector<std::string> parts;
    for (int i = 0; i < shards; ++i) {
      parts.push_back(shards == 1 ? Path() : Path("part" + std::to_string(i)));
      Save(parts.back(), std::vector<SavedTensor>{{std::to_string(i), Tensor::Scalar(version)}});
    }
    if (shards > 1) Merge(parts, Path());
  }

  // The version that all the tensors hold.
  int WholeVersion() const {
    const Reader reader(Path());
    const int version = reader.Read("0").item<int>();
    for (const std::string_view name : reader.Names()) EXPECT_EQ(reader.Read(name).item<int>(), version);
    return version;
  }

  // Returns whether the save finished before it was killed.
  bool SaveAndKill(int shards, int version, int changes) const {
    const pid_t child = fork();
    if (child == 0) {
      changes_left = changes;
      SaveShards(shards, version);
      _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return status == 0;
  }

 private:
  std::string folder_ = ::testing::TempDir() + "/checkpoint-XXXXXX";
};

TEST_F(Checkpoint, StaysWholeWhereverASaveIsKilled) {
  for (const auto& [shards_before, shards] : {std::pair{1, 1}, {2, 2}, {1, 2}, {2, 1}}) {
    std::set<int> outcomes;
    for (int changes = 0;; ++changes) {
      SaveShards(shards_before, 1);
      if (SaveAndKill(shards, 2, changes)) break;
      const int survivor = WholeVersion();
      outcomes.insert(survivor);
      // What a kill leaves behind must survive the next one too.
      SaveAndKill(shards, 3, changes);
      EXPECT_TRUE(WholeVersion() == survivor || WholeVersion() == 3);
    }
    EXPECT_EQ(outcomes, (std::set{1, 2}));
    EXPECT_EQ(WholeVersion(), 2);
  }
}

TEST_F(Checkpoint, OverwritingLeavesOnlyTheNewFiles) {
  for (const int shards : {1, 1, 3, 2, 2}) SaveShards(shards, shards);
  EXPECT_EQ(Files(),
            (std::set<std::string>{"saved.data-00000-of-00002", "saved.data-00001-of-00002", "saved.index"}));
}

TEST_F(Checkpoint, MergesIntoOneOfItsOwnParts) {
  SaveShards(1, 7);
  Merge(std::vector{Path("./saved")}, Path());
  Save(Path("more"), std::vector<SavedTensor>{{"1", Tensor::Scalar(7)}});
  Merge(std::vector{Path("more"), Path()}, Path());
  EXPECT_EQ(WholeVersion(), 7);
  EXPECT_EQ(Reader(Path()).Names().size(), 2);
  EXPECT_EQ(Files().size(), 3);
}

TEST_F(Checkpoint, ReadsLargeTensorsInParallel) {
  const Tensor large(DType::kI32, {1'000'003});
  std::iota(large.data<int>(), large.data<int>() + large.size(), 0);
  Save(Path(), std::vector<SavedTensor>{{"odd", Tensor::Scalar(true)}, {"large", large}});
  EXPECT_TRUE(Identical(Reader(Path()).Read("large", Workers(3)), large));
}

TEST_F(Checkpoint, RefusesAnIndexThatLies) {
  Save(Path(), std::vector<SavedTensor>{{"x", Tensor::Zeros(DType::kF32, {4})}});
  const Index honest = ReadIndex(Path());
  const std::function<void(BundleEntry&)> lies[] = {
      [](BundleEntry& x) { x.dims = {int64_t{1} << 40}; },
      [](BundleEntry& x) { x.dims = {int64_t{1} << 40}, x.size = int64_t{4} << 40; },
      [](BundleEntry& x) {
        x.dims = {INT64_MAX, INT64_MAX};
      },
      [](BundleEntry& x) { x.offset = INT64_MAX; },
      [](BundleEntry& x) { x.offset = -1; },
      [](BundleEntry& x) { x.shard = 1; },
      [](BundleEntry& x) { x.dtype = DType::kString; },
      [](BundleEntry& x) { x.dtype = DType::kResource, x.dims = {}; },
      [](BundleEntry& x) { x.dtype = static_cast<DType>(-7); },
      [](BundleEntry& x) {
        x.slices = {{{0}, {4}}};
      },
      [](BundleEntry& x) {
        x.slices = {{{0, 0}, {1, 1}}};
      },
  };
  for (const auto& lie : lies) {
    Index index = honest;
    lie(index.entries["x"]);
    WriteIndex(Path(), index);
    EXPECT_THROW(Reader(Path()).Read("x"), Error) << &lie - lies;
  }
}

TEST_F(Checkpoint, OneFromABigEndianMachineIsReadAndMerged) {
  using namespace std::string_literals;
  Index index = {.num_shards = 1, .big_endian = true};
  std::string shard;
  const auto add = [&](const char* name, DType dtype, int64_t size, const std::string& bytes, uint32_t crc) {
    index.Add(name, {dtype, {size}, 0, std::ssize(shard), std::ssize(bytes), MaskCrc(crc)});
    shard += bytes;
  };
  const std::string one_and_two = "\x3f\x80\0\0\x40\0\0\0"s;
  add("floats", DType::kF32, 2, one_and_two, Crc32c(one_and_two));
  add("complex", DType::kC64, 1, one_and_two, Crc32c(one_and_two));
  add("shorts", DType::kI16, 1, "\1\2", Crc32c("\1\2"));
  const uint32_t lengths_crc = Crc32c("\0\0\0\1\0\0\0\2"s);
  std::string text;
  for (const int shift : {24, 16, 8, 0}) text += static_cast<char>(MaskCrc(lengths_crc) >> shift);
  text += "abc";
  add("strings", DType::kString, 2, "\1\2" + text, Crc32c(text, lengths_crc));
  add("none", DType::kString, 0, "", 0);
  WriteFile(ShardPath(Path("big"), 0, 1), shard);
  WriteIndex(Path("big"), index);

  SaveShards(1, 1);
  EXPECT_TRUE(testing::FailsWith(Code::kInvalidArgument, "byte order", [&] {
    Merge(std::vector{Path("big"), Path()}, Path("mixed"));
  }));
  Merge(std::vector{Path("big")}, Path("merged"));
  const Reader reader(Path("merged"));
  EXPECT_EQ(reader.Read("floats").ToInts(), (Dims{1, 2}));
  EXPECT_EQ(reader.Read("complex").item<std::complex<float>>(), std::complex<float>(1, 2));
  EXPECT_EQ(reader.Read("shorts").IntAt(0), 258);
  EXPECT_EQ(Summarize(reader.Read("strings")), "[a bc]");
  EXPECT_EQ(reader.Read("none").dims(), Dims{0});
}

TEST_F(Checkpoint, AVersionThatExcludesThisReaderIsAnInvalidArgument) {
  for (const VersionDef& version : {VersionDef{2, 2}, VersionDef{1, 0, {1}}, VersionDef{-1}}) {
    WriteFile(IndexPath(Path()), WriteTable({{"", Serialize(BundleHeader{1, false, version})}}));
    EXPECT_TRUE(testing::FailsWith(Code::kInvalidArgument, "version", [&] { ReadIndex(Path()); }));
  }
}

}  // namespace
}  // namespace millrace::checkpoint

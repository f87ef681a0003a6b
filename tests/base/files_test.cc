#include "base/files.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "support/errors.h"

namespace millrace {
namespace {

using namespace millrace::testing;

class Files : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string folder_ = ::testing::TempDir() + "files_test.XXXXXX";
};

TEST_F(Files, ReadWhatWasWritten) {
  const std::string path = folder_ + "/a/b/file";
  MakeFolders(ParentFolder(path));
  WriteFile(path, std::string("ab\0cd", 5));
  EXPECT_EQ(ReadFile(path), std::string("ab\0cd", 5));
  std::byte bytes[2];
  InputFile(path).ReadAt(3, bytes);
  EXPECT_EQ(bytes[1], std::byte{'d'});
  EXPECT_TRUE(FailsWith(Code::kOutOfRange, path, [&] { InputFile(path).ReadAt(4, bytes); }));
}

TEST_F(Files, AnUncommittedFileLeavesNoTrace) {
  const std::string path = folder_ + "/file";
  WriteFile(path, "old");
  OutputFile(path).Append("new");
  EXPECT_EQ(ReadFile(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1);
}

TEST_F(Files, ErrorsNameThePath) {
  EXPECT_TRUE(FailsWith(Code::kNotFound, folder_ + "/none", [&] { ReadFile(folder_ + "/none"); }));
  EXPECT_TRUE(FailsWith(Code::kNotFound, folder_ + "/none", [&] { WriteFile(folder_ + "/none/file", ""); }));
  EXPECT_TRUE(FailsWith(Code::kFailedPrecondition, folder_, [&] { ReadFile(folder_); }));
  EXPECT_TRUE(IsInvalid("NUL", [&] { ReadFile(folder_ + std::string("/a\0b", 4)); }));
}

TEST(MemoryFolder, LivesAsLongAsItsObject) {
  std::string path;
  {
    MemoryFolder folder;
    path = folder.path() + "/file";
    folder.Add("file", "text");
    EXPECT_EQ(ReadFile(path), "text");
  }
  EXPECT_FALSE(FileExists(path));
}

}  // namespace
}  // namespace millrace

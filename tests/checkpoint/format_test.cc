#include <gtest/gtest.h>

#include <random>

#include "checkpoint/coding.h"
#include "checkpoint/crc32c.h"
#include "checkpoint/slice.h"
#include "checkpoint/table.h"

namespace millrace::checkpoint {
namespace {

using namespace std::string_literals;
using Entries = std::map<std::string, std::string>;

Entries ReadAll(std::string_view file) {
  Entries entries;
  ReadTable(file, [&](const std::string& key, std::string_view value) { entries[key] = value; });
  return entries;
}

// Appends a block with its trailer, and returns its handle.
std::string AppendBlock(std::string& file, const std::string& block, char compression = 0) {
  std::string handle;
  AppendVarint(handle, file.size());
  AppendVarint(handle, block.size());
  file += block + compression;
  file += BytesOf(MaskCrc(Crc32c(block + compression)));
  return handle;
}

const std::string kOneRestart = "\0\0\0\0\1\0\0\0"s;

std::string TableOfOneBlock(const std::string& block, char compression) {
  std::string file;
  const std::string handle = AppendBlock(file, block, compression);
  std::string footer = AppendBlock(file, kOneRestart);
  footer += AppendBlock(file, "\0\1"s + static_cast<char>(handle.size()) + "z" + handle + kOneRestart);
  footer.resize(40);
  return file + footer + "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
}

TEST(Crc32c, GivesThePublishedCheckValues) {
  EXPECT_EQ(Crc32c("123456789"), 0xe3069283);
  EXPECT_EQ(Crc32c(std::string(32, '\0')), 0x8a9136aa);
  EXPECT_EQ(PortableCrc32c(std::string(32, '\xff')), 0x62a8ab43);
}

TEST(Crc32c, AgreesAtEverySizeAndSplit) {
  std::mt19937 random(1);
  std::string bytes(300'000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  for (const size_t size : {0, 1, 7, 8, 1535, 1536, 1537, 3071, 3072, 50'001, 299'990}) {
    const std::string_view all = std::string_view(bytes).substr(random() % 8, size);
    const size_t cut = random() % (size + 1);
    const uint32_t expected = PortableCrc32c(all);
    EXPECT_EQ(Crc32c(all), expected) << size;
    EXPECT_EQ(Crc32c(all.substr(cut), Crc32c(all.substr(0, cut))), expected) << size;
    EXPECT_EQ(JoinCrcs(Crc32c(all.substr(0, cut)), Crc32c(all.substr(cut)), size - cut), expected) << size;
  }
}

TEST(Table, KeepsEntriesAcrossManyBlocks) {
  Entries entries = {{"", "header"}};
  for (int i = 0; i < 3000; ++i) entries["layer/" + std::to_string(i)] = std::string(i % 500, 'v');
  EXPECT_EQ(ReadAll(WriteTable(entries)), entries);
  EXPECT_EQ(ReadAll(WriteTable({})), Entries());
}

TEST(Table, ReadsSnappyBlocks) {
  // 21 bytes: a literal of 5, a copy of 8 from 1 back, and a literal of 8.
  const std::string block = "\x15\x10\0\1\x09kv\x11\x01\x1c"s + kOneRestart;
  EXPECT_EQ(ReadAll(TableOfOneBlock(block, 1)), (Entries{{"k", "vvvvvvvvv"}}));
}

TEST(Table, RefusesNonsenseUnderAGoodChecksum) {
  const std::pair<std::string, char> blocks[] = {
      {"", 0},
      {"\xff\xff\xff\xff", 0},               // Too many restarts.
      {"\5\1\0k"s + kOneRestart, 0},         // Shares more than there is.
      {"\0\1\x7fk"s + kOneRestart, 0},       // A value past the end.
      {"\0\1\0b\0\1\0a"s + kOneRestart, 0},  // Out of order.
      {"\xff\xff\xff\xff\x0f\0x"s, 1},       // Claims to hold 4 GB.
      {"\0\1\0k"s + kOneRestart, 9},         // An unknown compression.
  };
  for (const auto& [block, compression] : blocks)
    EXPECT_THROW(ReadAll(TableOfOneBlock(block, compression)), Error);
}

TEST(Slice, KeysSpellNumbersOfEveryLength) {
  EXPECT_EQ(SliceKey("a\xff", {{0, 64}, {-1, 8192}}), "\0a\xff\0\0\1\1\2\x80\x7f\xc0\x40\xe0\x20\0"s);
  EXPECT_EQ(SliceKey("", {{63}, {INT64_MAX}}), "\0\0\1\1\1\xbf\xff\xc0\x7f\xff\xff\xff\xff\xff\xff\xff"s);
}

TEST(Slice, ParsesSpecs) {
  const SliceSpec spec = ParseSliceSpec("4 6 1,2:-").value();
  EXPECT_EQ(BoxOf(spec.slice, spec.whole), (Box{{1, 0}, {2, 6}}));
  EXPECT_FALSE(ParseSliceSpec(""));
  for (const char* text :
       {"4", "4 ", "4 1", "4 1,", "x -", "-4 -", "4 -:", "4 0,1x", "99999999999999999999 -"}) {
    EXPECT_THROW(ParseSliceSpec(text), Error) << text;
  }
  EXPECT_THROW(BoxOf({{3}, {2}}, {4}), Error);
  EXPECT_THROW(BoxOf({{INT64_MAX}, {INT64_MAX}}, {4}), Error);
  EXPECT_THROW(BoxOf({{0}, {1}}, {4, 4}), Error);
}

}  // namespace
}  // namespace millrace::checkpoint

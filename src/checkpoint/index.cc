#include "checkpoint/index.h"

#include "base/files.h"
#include "checkpoint/table.h"
#include "proto/versions.h"

namespace millrace::checkpoint {
namespace {

constexpr int kFormatVersion = 1;

Index ParseIndex(std::string_view file, VersionDef& version) {
  Index index;
  bool has_header = false;
  ReadTable(file, [&](const std::string& key, std::string_view value) {
    if (key.empty()) {
      const BundleHeader header = ParseBundleHeader(value);
      index.num_shards = header.num_shards;
      index.big_endian = header.big_endian;
      version = header.version;
      has_header = true;
      return;
    }
    BundleEntry entry = ParseBundleEntry(value);
    ElementCount(entry.dims);  // Refuses a shape that overflows.
    Require(!entry.slices.empty() ||
                (entry.shard >= 0 && entry.shard < index.num_shards && entry.offset >= 0 && entry.size >= 0),
            "'{}' lies outside the {} shards", key, index.num_shards);
    index.entries.emplace_hint(index.entries.end(), key, std::move(entry));
  });
  Require(has_header, "it has no header");
  return index;
}

}  // namespace

void Index::Add(const std::string& key, const BundleEntry& entry) {
  Require(!key.empty(), "a saved tensor needs a name");
  const auto [position, is_new] = entries.emplace(key, entry);
  if (is_new) return;
  BundleEntry& known = position->second;
  Require(!known.slices.empty() && !entry.slices.empty(), "'{}' is saved twice", key);
  Require(known.dtype == entry.dtype && known.dims == entry.dims,
          "one slice of '{}' is cut from {} {} and another from {} {}", key, known.dtype, known.dims,
          entry.dtype, entry.dims);
  known.slices.insert(known.slices.end(), entry.slices.begin(), entry.slices.end());
}

std::string IndexPath(std::string_view prefix) { return fmt::format("{}.index", prefix); }

std::string ShardPath(std::string_view prefix, int shard, int num_shards) {
  return fmt::format("{}.data-{:05}-of-{:05}", prefix, shard, num_shards);
}

Index ReadIndex(const std::string& prefix) {
  const std::string path = IndexPath(prefix);
  if (!FileExists(path) && FileExists(prefix)) {
    Fail(Code::kNotFound,
         "there is no {}. A checkpoint is named by what comes before '.index', and those of the one-file "
         "format that TensorFlow wrote before version 0.12 are not supported",
         path);
  }
  const std::string file = ReadFile(path);
  Index index;
  VersionDef version;
  try {
    index = ParseIndex(file, version);
  } catch (const Error& error) {
    Fail(error.code() == Code::kInvalidArgument ? Code::kDataLoss : error.code(), "cannot read {}: {}", path,
         error.message());
  }
  RequireReadable(version, kFormatVersion, path);
  return index;
}

void WriteIndex(const std::string& prefix, const Index& index) {
  std::map<std::string, std::string> table;
  table[""] = Serialize(BundleHeader{index.num_shards, index.big_endian, {.producer = kFormatVersion}});
  for (const auto& [key, entry] : index.entries) table.emplace_hint(table.end(), key, Serialize(entry));
  WriteFile(IndexPath(prefix), WriteTable(table));
}

}  // namespace millrace::checkpoint

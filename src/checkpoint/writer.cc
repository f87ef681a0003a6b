#include "checkpoint/writer.h"

#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <vector>

#include "base/files.h"
#include "checkpoint/crc32c.h"
#include "checkpoint/publish.h"
#include "checkpoint/string_coding.h"

namespace millrace::checkpoint {
namespace {

// Appends a tensor's bytes to a shard, and says where they went.
BundleEntry Append(OutputFile& shard, int64_t offset, const Tensor& tensor) {
  if (IsObject(tensor.dtype())) Fail(Code::kUnimplemented, "a {} tensor cannot be saved", tensor.dtype());
  std::string encoded;
  std::string_view bytes(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
  const bool is_text = tensor.dtype() == DType::kString;
  const uint32_t crc = is_text ? EncodeStrings(tensor.values<TString>(), encoded) : Crc32c(bytes);
  if (is_text) bytes = encoded;
  shard.Append(bytes);
  return {.dtype = tensor.dtype(),
          .dims = tensor.dims(),
          .offset = offset,
          .size = std::ssize(bytes),
          .masked_crc = MaskCrc(crc)};
}

// The key of the tensor's bytes. A slice is also listed under the name of the whole.
std::string Register(const SavedTensor& saved, Index& index) {
  if (!saved.part) return saved.name;
  const auto& [whole, slice] = *saved.part;
  const Box box = BoxOf(slice, whole);
  Require(box.dims == saved.tensor.dims(),
          "the slice of '{}' has shape {}, but the tensor to save has shape {}", saved.name, box.dims,
          saved.tensor.dims());
  ElementCount(whole);  // Refuses a shape that no reader would take.
  if (box.dims == whole) return saved.name;
  index.Add(saved.name, {.dtype = saved.tensor.dtype(), .dims = whole, .slices = {slice}});
  return SliceKey(saved.name, slice);
}

std::pair<dev_t, ino_t> IdentityOf(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return {};
  return {status.st_dev, status.st_ino};
}

}  // namespace

void Save(const std::string& prefix, std::span<const SavedTensor> tensors) {
  MakeFolders(ParentFolder(prefix));
  const std::string staged = StagingPath(prefix);
  OutputFile shard(staged);
  Index index;
  int64_t offset = 0;
  for (const SavedTensor& saved : tensors) {
    const BundleEntry entry = Append(shard, offset, saved.tensor);
    index.Add(Register(saved, index), entry);
    offset += entry.size;
  }
  shard.Commit();
  try {
    Publish(prefix, std::move(index), {&staged, 1});
  } catch (...) {
    unlink(staged.c_str());
    throw;
  }
}

void Merge(std::span<const std::string> parts, const std::string& prefix) {
  Index merged;
  std::vector<std::string> shards;
  for (const std::string& part : parts) {
    Index index = ReadIndex(part);
    if (&part == parts.data()) merged.big_endian = index.big_endian;
    Require(index.big_endian == merged.big_endian, "{} and {} differ in byte order, and cannot be merged",
            parts[0], part);
    std::map<int, int> renumbered;
    for (auto& [key, entry] : index.entries) {
      if (entry.slices.empty()) {
        const auto [number, is_new] = renumbered.emplace(entry.shard, shards.size());
        if (is_new) shards.push_back(ShardPath(part, entry.shard, index.num_shards));
        entry.shard = number->second;
      }
      merged.Add(key, entry);
    }
  }
  MakeFolders(ParentFolder(prefix));
  Publish(prefix, std::move(merged), shards);
  const auto published = IdentityOf(IndexPath(prefix));
  for (const std::string& part : parts) {
    if (IdentityOf(IndexPath(part)) != published) unlink(IndexPath(part).c_str());
  }
}

}  // namespace millrace::checkpoint

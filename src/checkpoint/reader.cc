#include "checkpoint/reader.h"

#include <algorithm>
#include <map>

#include "base/files.h"
#include "base/huge_pages.h"
#include "base/name_list.h"
#include "checkpoint/crc32c.h"
#include "checkpoint/string_coding.h"
#include "proto/tensor_proto.h"

namespace millrace::checkpoint {
namespace {

// A piece is checksummed while its read still has it in L2. Three streams of 64 KiB suit Crc32c.
constexpr int64_t kPieceSize = 3 << 16;
// Less than this takes about as long to read as the pool takes to start.
constexpr int64_t kLeastParallelBytes = 1 << 20;

// The two parts of a complex number keep their places.
void ReverseByteOrder(const Tensor& tensor) {
  const size_t width = ElementSize(RealPartType(tensor.dtype()));
  for (size_t at = 0; at < tensor.byte_size(); at += width)
    std::reverse(tensor.bytes() + at, tensor.bytes() + at + width);
}

// Reads many entries at once, in parallel and straight into their tensors.
class Batch {
 public:
  Batch(const std::string& prefix, const Index& index) : prefix_(prefix), index_(index) {}

  // The tensor gets its elements in Run.
  Tensor Add(std::string_view name, const BundleEntry& entry) {
    const InputFile& file = Shard(entry.shard);
    CheckSize(name, entry, file);
    const Tensor tensor(entry.dtype, entry.dims);
    const Tensor raw = entry.dtype == DType::kString ? Tensor(DType::kU8, {entry.size}) : tensor;
    const size_t first_piece = pieces_.size();
    for (int64_t done = 0; done < entry.size; done += kPieceSize) {
      const size_t size = std::min(kPieceSize, entry.size - done);
      pieces_.push_back({&file, entry.offset + done, {raw.bytes() + done, size}});
    }
    items_.push_back({name, &entry, &file, tensor, raw, first_piece, pieces_.size()});
    total_bytes_ += entry.size;
    return tensor;
  }

  void Run(const Workers& workers) {
    (total_bytes_ >= kLeastParallelBytes ? workers : Workers(1))
        .For(std::ssize(pieces_), [&](int64_t i, int) {
          Piece& piece = pieces_[i];
          piece.file->ReadAt(piece.offset, piece.bytes);
          piece.crc = Crc32c({reinterpret_cast<const char*>(piece.bytes.data()), piece.bytes.size()});
        });
    for (const Item& item : items_) {
      try {
        Finish(item);
      } catch (const Error& error) {
        throw error.Within(fmt::format("'{}' in {} is damaged", item.name, item.file->path()));
      }
    }
  }

 private:
  struct Piece {
    const InputFile* file;
    int64_t offset;
    std::span<std::byte> bytes;
    uint32_t crc = 0;
  };

  struct Item {
    std::string_view name;
    const BundleEntry* entry;
    const InputFile* file;
    Tensor tensor;
    // The bytes as they are in the file: the tensor itself, unless it holds strings.
    Tensor raw;
    size_t first_piece;
    size_t last_piece;
  };

  const InputFile& Shard(int shard) {
    auto found = shards_.find(shard);
    if (found == shards_.end())
      found = shards_.emplace(shard, ShardPath(prefix_, shard, index_.num_shards)).first;
    return found->second;
  }

  // Comes before any allocation, so that a false shape cannot ask for more than the file could hold.
  static void CheckSize(std::string_view name, const BundleEntry& entry, const InputFile& file) {
    const int64_t width = ElementSize(entry.dtype);
    if (width == 0 || IsObject(entry.dtype)) {
      Fail(Code::kUnimplemented, "'{}' is a {} tensor, which cannot be restored", name, entry.dtype);
    }
    const int64_t count = ElementCount(entry.dims);
    if (entry.dtype == DType::kString ? count > entry.size
                                      : entry.size % width != 0 || entry.size / width != count) {
      Fail(Code::kDataLoss, "'{}' is {} {}, which cannot take {} bytes", name, entry.dtype, entry.dims,
           entry.size);
    }
    const uint64_t end = static_cast<uint64_t>(entry.offset) + entry.size;
    if (end > file.size()) {
      Fail(Code::kOutOfRange, "{} is cut short: it has {} bytes, and '{}' ends at byte {}", file.path(),
           file.size(), name, end);
    }
  }

  void Finish(const Item& item) const {
    uint32_t crc = 0;
    if (item.tensor.dtype() == DType::kString) {
      crc = DecodeStrings({reinterpret_cast<const char*>(item.raw.bytes()), item.raw.byte_size()},
                          item.tensor.values<TString>(), index_.big_endian);
    } else {
      for (size_t i = item.first_piece; i < item.last_piece; ++i) {
        crc = JoinCrcs(crc, pieces_[i].crc, pieces_[i].bytes.size());
      }
    }
    if (MaskCrc(crc) != item.entry->masked_crc) Fail(Code::kDataLoss, "its checksum does not match");
    if (index_.big_endian && item.tensor.dtype() != DType::kString) ReverseByteOrder(item.tensor);
    if (item.tensor.dtype() == DType::kBool) NormalizeBools(item.tensor);
  }

  const std::string& prefix_;
  const Index& index_;
  std::map<int, InputFile> shards_;
  std::vector<Item> items_;
  std::vector<Piece> pieces_;
  int64_t total_bytes_ = 0;
};

// The stored tensors that a request is answered from.
struct Assembly {
  struct Source {
    Box box;
    Tensor tensor;
  };

  std::string_view name;
  DType dtype;
  Box wanted;
  std::vector<Source> sources;

  Tensor Join() const {
    if (sources.size() == 1 && sources[0].box == wanted) return sources[0].tensor;
    int64_t stored = 0;
    for (const Source& source : sources) stored += ElementCount(Intersect(source.box, wanted).dims);
    Require(stored >= ElementCount(wanted.dims),
            "the saved slices of '{}' hold {} of the {} elements that are wanted", name, stored,
            ElementCount(wanted.dims));
    Tensor joined(dtype, wanted.dims);
    std::vector<bool> filled(joined.size());
    for (const Source& source : sources) {
      ForEachSharedRun(wanted, source.box, [&](int64_t to, int64_t from, int64_t count) {
        const auto first = filled.begin() + to;
        if (std::find(first, first + count, true) != first + count) {
          Fail(Code::kDataLoss, "the saved slices of '{}' overlap", name);
        }
        std::fill_n(first, count, true);
        joined.CopyFrom(to, source.tensor, from, count);
      });
    }
    return joined;
  }
};

Assembly Plan(const Reader& reader, const Request& request, Batch& batch) {
  const BundleEntry& entry = reader.Get(request.name);
  Assembly assembly{request.name, entry.dtype, WholeBox(entry.dims)};
  if (request.part) {
    Require(request.part->whole == entry.dims,
            "'{}' was saved with shape {}, but a slice of shape {} is asked for", request.name, entry.dims,
            request.part->whole);
    assembly.wanted = BoxOf(request.part->slice, entry.dims);
  }
  if (entry.slices.empty())
    assembly.sources.push_back({WholeBox(entry.dims), batch.Add(request.name, entry)});
  for (const TensorSlice& slice : entry.slices) {
    const Box box = BoxOf(slice, entry.dims);
    if (ElementCount(Intersect(box, assembly.wanted).dims) == 0) continue;
    const BundleEntry* part = reader.Find(SliceKey(request.name, slice));
    if (part == nullptr || part->dtype != entry.dtype || part->dims != box.dims || !part->slices.empty()) {
      Fail(Code::kDataLoss, "the index of {} lacks the slice of '{}' that starts at {}", reader.prefix(),
           request.name, box.starts);
    }
    assembly.sources.push_back({box, batch.Add(request.name, *part)});
  }
  return assembly;
}

}  // namespace

std::vector<std::string_view> Reader::Names() const {
  std::vector<std::string_view> names;
  for (const auto& [key, entry] : index_.entries) {
    if (!IsSliceKey(key)) names.emplace_back(key);
  }
  return names;
}

const BundleEntry* Reader::Find(std::string_view name) const {
  const auto found = index_.entries.find(name);
  return found != index_.entries.end() ? &found->second : nullptr;
}

const BundleEntry& Reader::Get(std::string_view name) const {
  const BundleEntry* entry = Find(name);
  if (entry == nullptr) {
    Fail(Code::kNotFound, "Key {} not found in checkpoint {}, which holds {}", name, prefix_,
         ListOf(Names()));
  }
  return *entry;
}

std::vector<Tensor> Reader::Read(std::span<const Request> requests, const Workers& workers) const {
  const SharingHugePages sharing;
  Batch batch(prefix_, index_);
  std::vector<Assembly> assemblies;
  assemblies.reserve(requests.size());
  for (const Request& request : requests) assemblies.push_back(Plan(*this, request, batch));
  batch.Run(workers);
  std::vector<Tensor> tensors;
  tensors.reserve(requests.size());
  for (const Assembly& assembly : assemblies) tensors.push_back(assembly.Join());
  return tensors;
}

Tensor Reader::Read(std::string_view name, const Workers& workers) const {
  const Request request{name};
  return Read({&request, 1}, workers)[0];
}

}  // namespace millrace::checkpoint

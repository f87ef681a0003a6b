#include "checkpoint/table.h"

#include <snappy.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "checkpoint/coding.h"
#include "checkpoint/crc32c.h"

namespace millrace::checkpoint {
namespace {

using Visitor = FunctionRef<void(const std::string& key, std::string_view value)>;

constexpr uint64_t kMagic = 0xdb4775248b80fb57;
// Two block handles, padded to their greatest length, then the magic number.
constexpr size_t kFooterSize = 48;
enum Compression : uint8_t { kPlainBlock = 0, kSnappyBlock = 1 };

// These two are TensorFlow's choices; readers accept any.
constexpr size_t kBlockSize = 256 << 10;
constexpr int kRestartInterval = 16;
// A key is spelled out in full at every restart, so honest keys take at most kRestartInterval times the
// block's size. Without a limit, a small file could stand for gigabytes of them.
constexpr size_t kMostKeyExpansion = 16 * kRestartInterval;

std::string Uncompress(std::string_view block) {
  std::string plain;
  // Validating first keeps a false length from being allocated.
  if (!snappy::IsValidCompressedBuffer(block.data(), block.size()) ||
      !snappy::Uncompress(block.data(), block.size(), &plain)) {
    Fail(Code::kDataLoss, "a compressed block is damaged");
  }
  return plain;
}

void ReadEntries(std::string_view block, Visitor visit) {
  // The block ends in the offsets of its restarts and their count, which only a search needs.
  const uint64_t restarts = Decoder(block.substr(std::max<size_t>(block.size(), 4) - 4)).Fixed<uint32_t>();
  if (4 * (restarts + 1) > block.size())
    Fail(Code::kDataLoss, "a block is shorter than its list of restarts");
  std::string key;
  size_t key_bytes = 0;
  for (Decoder decoder(block.substr(0, block.size() - 4 * (restarts + 1))); !decoder.rest().empty();) {
    const uint64_t shared = decoder.Varint();
    const uint64_t added = decoder.Varint();
    const uint64_t value_size = decoder.Varint();
    if (shared > key.size() || (key_bytes += shared) > kMostKeyExpansion * block.size()) {
      Fail(Code::kDataLoss, "a key repeats too much of the one before it");
    }
    key.resize(shared);
    key += decoder.Bytes(added);
    visit(key, decoder.Bytes(value_size));
  }
}

void ReadBlock(std::string_view file, Decoder& handle, Visitor visit) {
  Decoder decoder(file);
  decoder.Bytes(handle.Varint());
  const std::string_view block = decoder.Bytes(handle.Varint());
  const auto compression = decoder.Fixed<uint8_t>();
  if (decoder.Fixed<uint32_t>() != MaskCrc(Crc32c(BytesOf(compression), Crc32c(block)))) {
    Fail(Code::kDataLoss, "the block at byte {} does not match its checksum", block.data() - file.data());
  }
  if (compression == kPlainBlock) return ReadEntries(block, visit);
  if (compression != kSnappyBlock)
    Fail(Code::kDataLoss, "a block has the unknown compression {}", compression);
  ReadEntries(Uncompress(block), visit);
}

class BlockBuilder {
 public:
  explicit BlockBuilder(int restart_interval) : restart_interval_(restart_interval) {}

  size_t size() const { return entries_.size(); }

  void Add(std::string_view key, std::string_view value) {
    if (count_ % restart_interval_ == 0) last_key_ = {};
    if (count_ % restart_interval_ == 0 && count_ > 0) restarts_.push_back(entries_.size());
    ++count_;
    const size_t shared =
        std::mismatch(key.begin(), key.end(), last_key_.begin(), last_key_.end()).first - key.begin();
    for (const size_t number : {shared, key.size() - shared, value.size()}) AppendVarint(entries_, number);
    entries_.append(key.substr(shared)).append(value);
    last_key_ = key;
  }

  // Appends the block to `file`, starts afresh, and returns the block's handle.
  std::string FlushTo(std::string& file) {
    for (const uint32_t restart : restarts_) entries_ += BytesOf(restart);
    entries_ += BytesOf(static_cast<uint32_t>(restarts_.size()));
    std::string handle;
    AppendVarint(handle, file.size());
    AppendVarint(handle, entries_.size());
    entries_ += static_cast<char>(kPlainBlock);
    file.append(entries_).append(BytesOf(MaskCrc(Crc32c(entries_))));
    *this = BlockBuilder(restart_interval_);
    return handle;
  }

 private:
  int restart_interval_;
  int count_ = 0;
  std::string entries_;
  std::string_view last_key_;
  std::vector<uint32_t> restarts_ = {0};
};

}  // namespace

void ReadTable(std::string_view file, Visitor visit) {
  if (file.size() < kFooterSize || !file.ends_with(BytesOf(kMagic))) {
    Fail(Code::kDataLoss,
         "it does not end as a checkpoint's index does, so it is cut short or of another kind");
  }
  Decoder footer(file.substr(file.size() - kFooterSize));
  ReadBlock(file, footer, [](const std::string&, std::string_view) {});  // LevelDB's filters; there are none.
  std::optional<std::string> last_key;
  uint64_t least_offset = 0;
  ReadBlock(file, footer, [&](const std::string&, std::string_view handle_bytes) {
    Decoder handle(handle_bytes);
    Decoder extent = handle;
    const uint64_t offset = extent.Varint();
    if (offset < least_offset) Fail(Code::kDataLoss, "its blocks overlap");
    least_offset = offset + extent.Varint();
    ReadBlock(file, handle, [&](const std::string& key, std::string_view value) {
      if (last_key && key <= *last_key) Fail(Code::kDataLoss, "its keys are out of order");
      last_key = key;
      visit(key, value);
    });
  });
}

std::string WriteTable(const std::map<std::string, std::string>& entries) {
  std::string file;
  BlockBuilder block(kRestartInterval);
  BlockBuilder blocks(1);
  size_t left = entries.size();
  for (const auto& [key, value] : entries) {
    block.Add(key, value);
    if (--left == 0 || block.size() >= kBlockSize) blocks.Add(key, block.FlushTo(file));
  }
  std::string footer = BlockBuilder(1).FlushTo(file);
  footer += blocks.FlushTo(file);
  footer.resize(kFooterSize - sizeof(kMagic));
  return file.append(footer).append(BytesOf(kMagic));
}

}  // namespace millrace::checkpoint

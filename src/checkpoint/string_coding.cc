#include "checkpoint/string_coding.h"

#include <vector>

#include "checkpoint/coding.h"
#include "checkpoint/crc32c.h"

namespace millrace::checkpoint {
namespace {

uint32_t Reordered(uint32_t value, bool big_endian) { return big_endian ? __builtin_bswap32(value) : value; }

uint32_t AddLength(uint64_t length, uint32_t crc, bool big_endian) {
  if (length <= UINT32_MAX) return Crc32c(BytesOf(Reordered(length, big_endian)), crc);
  return Crc32c(BytesOf(big_endian ? __builtin_bswap64(length) : length), crc);
}

}  // namespace

uint32_t EncodeStrings(std::span<const TString> strings, std::string& bytes) {
  uint32_t crc = 0;
  for (const TString& text : strings) {
    AppendVarint(bytes, text.size());
    crc = AddLength(text.size(), crc, /*big_endian=*/false);
  }
  const size_t lengths_end = bytes.size();
  bytes += BytesOf(MaskCrc(crc));
  for (const TString& text : strings) bytes += text.view();
  return Crc32c(std::string_view(bytes).substr(lengths_end), crc);
}

uint32_t DecodeStrings(std::string_view bytes, std::span<TString> strings, bool big_endian) {
  if (bytes.empty() && strings.empty()) return 0;
  Decoder decoder(bytes);
  std::vector<uint64_t> lengths(strings.size());
  uint32_t crc = 0;
  for (uint64_t& length : lengths) {
    length = decoder.Varint();
    crc = AddLength(length, crc, big_endian);
  }
  const std::string_view after_lengths = decoder.rest();
  if (Reordered(decoder.Fixed<uint32_t>(), big_endian) != MaskCrc(crc)) {
    Fail(Code::kDataLoss, "the lengths of its strings do not match their checksum");
  }
  for (size_t i = 0; i < strings.size(); ++i) strings[i] = decoder.Bytes(lengths[i]);
  return Crc32c(after_lengths, crc);
}

}  // namespace millrace::checkpoint

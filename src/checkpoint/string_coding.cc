#include "checkpoint/string_coding.h"

#include <vector>

#include "checkpoint/coding.h"
#include "checkpoint/crc32c.h"

namespace millrace::checkpoint {
namespace {

uint32_t AddLength(uint64_t length, uint32_t crc) {
  return Crc32c(BytesOf(length).substr(0, length <= UINT32_MAX ? 4 : 8), crc);
}

}  // namespace

uint32_t EncodeStrings(std::span<const TString> strings, std::string& bytes) {
  uint32_t crc = 0;
  for (const TString& text : strings) {
    AppendVarint(bytes, text.size());
    crc = AddLength(text.size(), crc);
  }
  const size_t lengths_end = bytes.size();
  bytes += BytesOf(MaskCrc(crc));
  for (const TString& text : strings) bytes += text.view();
  return Crc32c(std::string_view(bytes).substr(lengths_end), crc);
}

uint32_t DecodeStrings(std::string_view bytes, std::span<TString> strings) {
  Decoder decoder(bytes);
  std::vector<uint64_t> lengths(strings.size());
  uint32_t crc = 0;
  for (uint64_t& length : lengths) {
    length = decoder.Varint();
    crc = AddLength(length, crc);
  }
  const std::string_view after_lengths = decoder.rest();
  if (decoder.Fixed<uint32_t>() != MaskCrc(crc)) {
    Fail(Code::kDataLoss, "the lengths of its strings do not match their checksum");
  }
  for (size_t i = 0; i < strings.size(); ++i) strings[i] = decoder.Bytes(lengths[i]);
  return Crc32c(after_lengths, crc);
}

}  // namespace millrace::checkpoint

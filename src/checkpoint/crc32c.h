#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

namespace millrace::checkpoint {

// The CRC-32C of some bytes that have the checksum `before`, followed by `bytes`.
uint32_t Crc32c(std::string_view bytes, uint32_t before = 0);
// The same without the CPU's instruction.
uint32_t PortableCrc32c(std::string_view bytes, uint32_t before = 0);

// The checksum of two runs of bytes, one after the other, from the checksum of each.
uint32_t JoinCrcs(uint32_t first, uint32_t second, uint64_t second_size);

// Files hold checksums in this form, since the checksum of bytes that contain their own is weak.
constexpr uint32_t MaskCrc(uint32_t crc) { return std::rotr(crc, 15) + 0xa282ead8; }

}  // namespace millrace::checkpoint

#include "checkpoint/crc32c.h"

#include <array>
#include <cstring>

#if defined(__x86_64__)
#include <nmmintrin.h>
#define MILLRACE_CRC_TARGET [[gnu::target("sse4.2")]]
#elif defined(__aarch64__) && (defined(__ARM_FEATURE_CRC32) || !defined(__clang__))
#include <arm_acle.h>
#include <sys/auxv.h>
#define MILLRACE_CRC_TARGET [[gnu::target("+crc")]]
#endif

namespace millrace::checkpoint {
namespace {

// A checksum is a polynomial over GF(2), modulo Castagnoli's. The top bit is the coefficient of x^0.
constexpr uint32_t kPolynomial = 0x82f63b78;
constexpr uint32_t kOne = uint32_t{1} << 31;

constexpr uint32_t TimesX(uint32_t a) { return (a >> 1) ^ (kPolynomial & -(a & 1)); }

constexpr uint32_t Multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = TimesX(b)) product ^= b & -(a >> 31);
  return product;
}

constexpr auto kByteTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) table[byte] = Multiply(kOne >> 8, byte);
  return table;
}();

// Entry k is x^(8 * 2^k): the factor by which 2^k further bytes scale a checksum.
constexpr auto kShifts = [] {
  std::array<uint32_t, 64> shifts{kOne >> 8};
  for (size_t k = 1; k < shifts.size(); ++k) shifts[k] = Multiply(shifts[k - 1], shifts[k - 1]);
  return shifts;
}();

uint32_t Shift(uint32_t crc, uint64_t bytes) {
  for (; bytes != 0; bytes &= bytes - 1) crc = Multiply(crc, kShifts[std::countr_zero(bytes)]);
  return crc;
}

#ifdef MILLRACE_CRC_TARGET

bool HasInstruction() {
#ifdef __x86_64__
  return __builtin_cpu_supports("sse4.2");
#else
  return (getauxval(AT_HWCAP) & HWCAP_CRC32) != 0;
#endif
}

MILLRACE_CRC_TARGET inline uint64_t AddWord(uint64_t state, const char* bytes) {
  uint64_t word = 0;
  std::memcpy(&word, bytes, sizeof(word));
#ifdef __x86_64__
  return _mm_crc32_u64(state, word);
#else
  return __crc32cd(state, word);
#endif
}

// The instruction takes three cycles and can start on every one, so three streams run side by side. Joining
// them costs about 200 cycles, which a stream of 512 bytes repays. A power of two joins in one step.
constexpr size_t kLeastStream = 512;

MILLRACE_CRC_TARGET uint32_t HardwareCrc32c(std::string_view bytes, uint32_t before) {
  uint64_t state = ~before;
  while (bytes.size() >= 3 * kLeastStream) {
    const size_t stream = std::bit_floor(bytes.size() / 3);
    uint64_t second = 0;
    uint64_t third = 0;
    for (const char* next = bytes.data(); next != bytes.data() + stream; next += 8) {
      state = AddWord(state, next);
      second = AddWord(second, next + stream);
      third = AddWord(third, next + 2 * stream);
    }
    state = Shift(Shift(state, stream) ^ second, stream) ^ third;
    bytes.remove_prefix(3 * stream);
  }
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) state = AddWord(state, bytes.data());
  return PortableCrc32c(bytes, ~static_cast<uint32_t>(state));
}

#endif

}  // namespace

uint32_t PortableCrc32c(std::string_view bytes, uint32_t before) {
  uint32_t state = ~before;
  for (const char byte : bytes) state = kByteTable[static_cast<uint8_t>(state ^ byte)] ^ (state >> 8);
  return ~state;
}

uint32_t Crc32c(std::string_view bytes, uint32_t before) {
#ifdef MILLRACE_CRC_TARGET
  if (HasInstruction()) return HardwareCrc32c(bytes, before);
#endif
  return PortableCrc32c(bytes, before);
}

uint32_t JoinCrcs(uint32_t first, uint32_t second, uint64_t second_size) {
  return Shift(first, second_size) ^ second;
}

}  // namespace millrace::checkpoint

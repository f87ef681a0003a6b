#include "ops/text/hashes.h"

#include <farmhash.h>

#include <bit>

#include "base/error.h"

namespace millrace::ops {
namespace {

constexpr uint64_t kMurmurFactor = 0xc6a4a7935bd1e995;

uint64_t MurmurShift(uint64_t word) { return word ^ (word >> 47); }
uint64_t MurmurRound(uint64_t hash, uint64_t word) {
  return (hash ^ (MurmurShift(word * kMurmurFactor) * kMurmurFactor)) * kMurmurFactor;
}
uint64_t MurmurFinish(uint64_t hash) { return MurmurShift(MurmurShift(hash) * kMurmurFactor); }

// Removes up to eight bytes from the front, as a little-endian word.
uint64_t TakeWord(std::string_view& bytes) {
  uint64_t word = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&word), sizeof(word)));
  return word;
}

struct SipState {
  void Rounds(int count) {
    for (int i = 0; i < count; ++i) {
      a += b;
      c += d;
      b = std::rotl(b, 13) ^ a;
      d = std::rotl(d, 16) ^ c;
      a = std::rotl(a, 32) + d;
      c += b;
      b = std::rotl(b, 17) ^ c;
      d = std::rotl(d, 21) ^ a;
      c = std::rotl(c, 32);
    }
  }
  void Absorb(uint64_t word) {
    d ^= word;
    Rounds(2);
    a ^= word;
  }

  uint64_t a, b, c, d;
};

}  // namespace

uint64_t Fingerprint(std::string_view bytes) { return util::Fingerprint64(bytes.data(), bytes.size()); }

uint64_t JoinFingerprints(uint64_t first, uint64_t second) {
  return MurmurFinish(MurmurRound(first ^ kMurmurFactor, second));
}

uint64_t MurmurHash(std::string_view bytes) {
  constexpr uint64_t kSeed = 0xdecafcaffe;
  uint64_t hash = kSeed ^ (bytes.size() * kMurmurFactor);
  while (bytes.size() >= 8) hash = MurmurRound(hash, TakeWord(bytes));
  if (!bytes.empty()) hash = (hash ^ TakeWord(bytes)) * kMurmurFactor;
  return MurmurFinish(hash);
}

uint64_t SipHash(std::span<const int64_t> key, std::string_view bytes) {
  Require(key.size() == 2, "the key of a strong hash must have 2 elements, got {}", key.size());
  const auto low = static_cast<uint64_t>(key[0]);
  const auto high = static_cast<uint64_t>(key[1]);
  SipState state{low ^ 0x736f6d6570736575, high ^ 0x646f72616e646f6d, low ^ 0x6c7967656e657261,
                 high ^ 0x7465646279746573};
  const uint64_t length = bytes.size();
  while (bytes.size() >= 8) state.Absorb(TakeWord(bytes));
  state.Absorb(TakeWord(bytes) | length << 56);
  state.c ^= 0xff;
  state.Rounds(4);
  return state.a ^ state.b ^ state.c ^ state.d;
}

}  // namespace millrace::ops

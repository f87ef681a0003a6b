#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace millrace::ops {

// Trained models have these hashes built into their weights, so each must give TensorFlow's bits.

// FarmHash's Fingerprint64.
uint64_t Fingerprint(std::string_view bytes);
// One fingerprint of two.
uint64_t JoinFingerprints(uint64_t first, uint64_t second);
// MurmurHash64A with TensorFlow's seed.
uint64_t MurmurHash(std::string_view bytes);
// SipHash-2-4. The key must have two words.
uint64_t SipHash(std::span<const int64_t> key, std::string_view bytes);

}  // namespace millrace::ops

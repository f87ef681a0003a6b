#pragma once

#include <cstring>
#include <iterator>
#include <protozero/varint.hpp>
#include <string>
#include <string_view>

#include "base/error.h"

namespace millrace::checkpoint {

// Takes values from the front of some bytes, and throws DATA_LOSS where they run out.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  std::string_view Bytes(uint64_t count) {
    if (count > rest_.size())
      Fail(Code::kDataLoss, "{} bytes are needed where {} are left", count, rest_.size());
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  uint64_t Varint() {
    const char* next = rest_.data();
    try {
      const uint64_t value = protozero::decode_varint(&next, next + rest_.size());
      rest_.remove_prefix(next - rest_.data());
      return value;
    } catch (const protozero::exception&) {
      Fail(Code::kDataLoss, "a number is cut short");
    }
  }

  template <typename T>
  T Fixed() {
    T value;
    std::memcpy(&value, Bytes(sizeof(T)).data(), sizeof(T));
    return value;
  }

 private:
  std::string_view rest_;
};

inline void AppendVarint(std::string& bytes, uint64_t value) {
  protozero::write_varint(std::back_inserter(bytes), value);
}

// Little-endian, like every machine that Millrace runs on.
template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

}  // namespace millrace::checkpoint

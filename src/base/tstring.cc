#include "base/tstring.h"

#include <bit>
#include <cstdlib>
#include <cstring>
#include <new>

namespace millrace {

static_assert(std::endian::native == std::endian::little);

TString& TString::operator=(std::string_view text) {
  // Most strings are short, and go into a fresh element. Reading their bytes back as words would stall.
  if (words_[0] == 0 && text.size() <= kSmallCapacity) {
    auto* self = reinterpret_cast<char*>(words_);
    self[0] = static_cast<char>(text.size() << 2);
    self[1 + text.copy(self + 1, text.size())] = '\0';
    return *this;
  }
  // Built aside, since `text` may lie in this string.
  uint64_t words[3] = {};
  if (text.size() <= kSmallCapacity) {
    words[0] = text.size() << 2;
    text.copy(reinterpret_cast<char*>(words) + 1, text.size());
  } else {
    auto* block = static_cast<char*>(std::malloc(text.size() + 1));
    if (block == nullptr) throw std::bad_alloc();
    block[text.copy(block, text.size())] = '\0';
    words[0] = text.size() << 2 | static_cast<uint64_t>(Form::kLarge);
    words[1] = text.size();
    words[2] = std::bit_cast<uint64_t>(block);
  }
  Clear();
  std::memcpy(words_, words, sizeof(words));
  return *this;
}

size_t TString::size() const {
  switch (form()) {
    case Form::kSmall: return (words_[0] & 0xff) >> 2;
    case Form::kOffset: return (words_[0] & 0xffffffff) >> 2;
    default: return words_[0] >> 2;
  }
}

size_t TString::capacity() const {
  switch (form()) {
    case Form::kSmall: return kSmallCapacity;
    case Form::kLarge: return words_[1];
    default: return 0;
  }
}

const char* TString::data() const {
  const auto* self = reinterpret_cast<const char*>(words_);
  switch (form()) {
    case Form::kSmall: return self + 1;
    case Form::kLarge: return std::bit_cast<const char*>(words_[2]);
    case Form::kOffset: return self + (words_[0] >> 32);
    default: return std::bit_cast<const char*>(words_[1]);
  }
}

void TString::Clear() {
  if (form() == Form::kLarge) std::free(std::bit_cast<void*>(words_[2]));
  std::memset(words_, 0, sizeof(words_));
}

void TString::AssignView(std::string_view text) {
  Clear();
  words_[0] = text.size() << 2 | static_cast<uint64_t>(Form::kView);
  words_[1] = std::bit_cast<uint64_t>(text.data());
}

void TString::Own() {
  if (form() == Form::kSmall) return;
  const std::string_view borrowed = view();
  std::memset(words_, 0, sizeof(words_));
  *this = borrowed;
}

}  // namespace millrace

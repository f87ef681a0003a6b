#include "base/tstring.h"

#include <bit>
#include <cstdlib>
#include <new>

#include "base/memory_limit.h"

namespace millrace {

static_assert(std::endian::native == std::endian::little);

TString& TString::Replace(std::string_view text) {
  // Built aside, since `text` may lie in this string.
  std::array<uint64_t, 3> words = {};
  if (text.size() <= kSmallCapacity) {
    words[0] = text.size() << 2;
    text.copy(reinterpret_cast<char*>(words.data()) + 1, text.size());
  } else {
    auto* block = static_cast<char*>(FitsInMemory(text.size()) ? std::malloc(text.size() + 1) : nullptr);
    if (block == nullptr) throw std::bad_alloc();
    block[text.copy(block, text.size())] = '\0';
    words[0] = text.size() << 2 | static_cast<uint64_t>(Form::kLarge);
    words[1] = text.size();
    words[2] = std::bit_cast<uint64_t>(block);
  }
  Clear();
  words_ = words;
  return *this;
}

const char* TString::OutsideData() const {
  switch (form()) {
    case Form::kLarge: return std::bit_cast<const char*>(words_[2]);
    case Form::kOffset: return bytes() + (words_[0] >> 32);
    default: return std::bit_cast<const char*>(words_[1]);
  }
}

void TString::Clear() {
  if (form() == Form::kLarge) std::free(std::bit_cast<void*>(words_[2]));
  words_ = {};
}

}  // namespace millrace

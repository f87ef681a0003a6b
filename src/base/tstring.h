#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace millrace {

// Returns the end of the copy. A letter or two are too few to repay a call of memcpy.
inline char* CopyShort(std::string_view text, char* to) {
  if (text.size() > 3) return to + text.copy(to, text.size());
  if (!text.empty()) {
    for (const size_t i : {size_t{0}, text.size() / 2, text.size() - 1}) to[i] = text[i];
  }
  return to + text.size();
}

// One element of a string tensor, in the 24-byte layout of TF_TString. Clients compile that layout in and
// may realloc or free a large block, so the blocks come from malloc. All zero bytes is the empty string.
//
// Back ends move elements as plain bytes, which borrows any large block until a result copies it.
class TString {
 public:
  enum class Form : uint8_t { kSmall = 0, kLarge = 1, kOffset = 2, kView = 3 };
  static constexpr size_t kSmallCapacity = 22;

  TString() = default;
  explicit TString(std::string_view text) { *this = text; }
  TString(const TString& other) { *this = other; }
  TString& operator=(const TString& other) {
    if (other.form() != Form::kSmall || form() == Form::kLarge) return *this = other.view();
    words_ = other.words_;
    return *this;
  }
  TString& operator=(std::string_view text) {
    // Most strings are short, and go into a fresh element. Reading their bytes back as words would stall.
    if (words_[0] != 0 || text.size() > kSmallCapacity) return Replace(text);
    auto* self = reinterpret_cast<char*>(words_.data());
    self[0] = static_cast<char>(text.size() << 2);
    *CopyShort(text, self + 1) = '\0';
    return *this;
  }
  ~TString() {
    if (form() == Form::kLarge) Clear();
  }

  Form form() const { return static_cast<Form>(words_[0] & 3); }
  size_t size() const {
    if (form() == Form::kSmall) return (words_[0] & 0xff) >> 2;
    return (form() == Form::kOffset ? words_[0] & 0xffffffff : words_[0]) >> 2;
  }
  const char* data() const { return form() == Form::kSmall ? bytes() + 1 : OutsideData(); }
  std::string_view view() const { return {data(), size()}; }
  operator std::string_view() const { return view(); }

  friend bool operator==(const TString& a, const TString& b) { return a.view() == b.view(); }

 private:
  const char* bytes() const { return reinterpret_cast<const char*>(words_.data()); }
  const char* OutsideData() const;
  void Clear();
  TString& Replace(std::string_view text);

  std::array<uint64_t, 3> words_ = {};
};

static_assert(sizeof(TString) == 24);

}  // namespace millrace

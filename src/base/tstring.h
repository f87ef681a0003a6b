#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace millrace {

// One element of a string tensor, in the 24-byte layout of TF_TString. Clients compile that layout in and
// may realloc or free a large block, so the blocks come from malloc. All zero bytes is the empty string.
//
// Back ends move elements as plain bytes, which borrows any large block; Own() ends such a loan.
class TString {
 public:
  enum class Form : uint8_t { kSmall = 0, kLarge = 1, kOffset = 2, kView = 3 };
  static constexpr size_t kSmallCapacity = 22;

  TString() = default;
  explicit TString(std::string_view text) { *this = text; }
  TString(const TString& other) { *this = other.view(); }
  TString& operator=(const TString& other) { return *this = other.view(); }
  TString& operator=(std::string_view text);
  ~TString() { Clear(); }

  Form form() const { return static_cast<Form>(words_[0] & 3); }
  size_t size() const;
  size_t capacity() const;
  const char* data() const;
  std::string_view view() const { return {data(), size()}; }
  operator std::string_view() const { return view(); }

  void Clear();
  // Points at text that someone else keeps alive.
  void AssignView(std::string_view text);
  // For an element that was copied as bytes: replaces what it borrows by a copy of its own.
  void Own();

  friend bool operator==(const TString& a, const TString& b) { return a.view() == b.view(); }

 private:
  uint64_t words_[3] = {};
};

static_assert(sizeof(TString) == 24);

}  // namespace millrace

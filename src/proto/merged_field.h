#pragma once

#include <string>
#include <string_view>

namespace millrace {

// A singular message field. Protobuf merges its occurrences, which is the same as reading them joined.
class MergedField {
 public:
  void Add(std::string_view occurrence) {
    if (first_.empty()) {
      first_ = occurrence;
    } else {
      joined_.append(joined_.empty() ? first_ : "").append(occurrence);
    }
  }
  std::string_view bytes() const { return joined_.empty() ? first_ : joined_; }
  // Whether bytes() lies in this object, and not in the message.
  bool is_copy() const { return !joined_.empty(); }

 private:
  std::string_view first_;
  std::string joined_;
};

}  // namespace millrace

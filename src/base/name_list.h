#pragma once

#include <functional>
#include <string>

namespace millrace {

// For a message that says what would have been right: "'a', 'b' and 3 more", or "none".
template <typename Items, typename NameOf = std::identity>
std::string ListOf(const Items& items, NameOf name_of = {}) {
  constexpr size_t kMostListed = 20;
  std::string list;
  size_t count = 0;
  for (const auto& item : items) {
    if (++count > kMostListed) continue;
    list.append(count > 1 ? ", '" : "'").append(std::invoke(name_of, item)).append("'");
  }
  if (count > kMostListed) list += " and " + std::to_string(count - kMostListed) + " more";
  return count > 0 ? list : "none";
}

}  // namespace millrace

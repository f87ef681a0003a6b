#pragma once

#include <random>
#include <string>
#include <string_view>

// Changes that keep enough of an input's structure to get past the first checks. They may throw where they do
// not apply.

namespace millrace::fuzz {

using Random = std::mt19937_64;

inline bool OneIn(int count, Random& random) { return random() % count == 0; }

// The list must not be empty.
template <typename List>
decltype(auto) AnyOf(List& list, Random& random) {
  return list[random() % std::size(list)];
}

// Either small, or next to a limit of some integer type.
int64_t AnyInteger(Random& random);

// libFuzzer's own changes.
std::string MutateBytes(std::string_view input, Random& random);

// Changes one field at any depth of a protobuf message, and keeps the lengths around it right.
std::string MutateMessage(std::string_view input, Random& random);
// Changes a number, a word or a line.
std::string MutateText(std::string_view input, Random& random);
// These repair the checksums.
std::string MutateCheckpoint(std::string_view input, Random& random);
std::string MutateImage(std::string_view input, Random& random);
// Changes the shapes, values, attrs, ops or edges of a GraphDef, within what the ops' schemas allow.
std::string MutateOps(std::string_view input, Random& random);

}  // namespace millrace::fuzz

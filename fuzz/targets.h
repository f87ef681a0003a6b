#pragma once

#include <span>
#include <string_view>

namespace millrace::fuzz {

// Inputs run as on a tiny machine, which keeps each quick and tries the paths that recover from a refusal.
inline constexpr size_t kLargestAllocation = size_t{4} << 20;

// A way into the library for bytes that nobody has checked.
struct Target {
  std::string_view name;
  void (*run)(std::string_view input);

  // A status is a fine answer to any input. This throws if it was INTERNAL, and aborts if none came in time.
  // Returns whether the input was accepted.
  bool Try(std::string_view input) const;
};

std::span<const Target> Targets();

// Those that have files of their own. Each input is a message, whose fields those files name.
void Cluster(std::string_view input);
void Options(std::string_view input);
void CommandInput(std::string_view input);

}  // namespace millrace::fuzz

#pragma once

#include <array>
#include <cstdio>

namespace millrace {

// The first numbers in a file of /proc or /sys. Those that are missing, or follow a word, are zero.
inline std::array<long, 3> ReadSystemNumbers(const char* path) {
  std::array<long, 3> numbers = {};
  if (FILE* file = std::fopen(path, "re")) {
    [[maybe_unused]] const int read = std::fscanf(file, "%ld %ld %ld", &numbers[0], &numbers[1], &numbers[2]);
    std::fclose(file);
  }
  return numbers;
}

}  // namespace millrace

#pragma once

#include <cstddef>
#include <cstdint>

namespace millrace::cpu {

// Strides count elements. The source's may be zero or negative.
struct Block {
  int64_t rows;
  int64_t columns;
  int64_t from_row;
  int64_t from_column;
  int64_t to_row;
  int64_t to_column = 1;
};

// Copies between blocks that do not overlap, touching nothing around them. Runs, fills, reversals and
// transposes have loops of their own.
using BlockCopy = void (*)(std::byte* to, const std::byte* from, const Block& block);
// For the size of any dtype, or of three elements of up to 8 bytes, such as a pixel.
BlockCopy BlockCopyFor(size_t element_size);

}  // namespace millrace::cpu

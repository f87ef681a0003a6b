#pragma once

#include <vector>

#include "cpu/linear/addressing.h"

namespace millrace::cpu {

// The offsets of a block's rows are kept on the stack.
inline constexpr int64_t kMostBlockRows = 64 * kTileRows;

// A product's sizes, and what else decides how it is best cut up.
struct ProductSizes {
  int64_t batch;
  int64_t rows;
  int64_t segments;
  int64_t segment_length;
  int64_t columns;
  int64_t panel_width;  // 1 for the dot kernel.
  int64_t lanes;
  int64_t element_size;
  bool right_is_packed;  // Before the blocks run, and not by each of them.
  bool copies_left;
  int64_t right_step;  // Of a right operand that is read in place, or else 0.

  int64_t depth() const { return segments * segment_length; }
};

// Whole segments, or a part of one.
struct DepthBlock {
  Range segments;
  Range within;
  Range depths;
};

// How a product is cut into blocks that fit the caches, and into tasks. The order of each sum, which the
// depth blocks and slices decide, does not depend on the count of workers.
struct ProductSchedule {
  ProductSchedule() = default;
  ProductSchedule(const ProductSizes& sizes, int workers);

  std::vector<DepthBlock> depth_blocks;
  int64_t most_depth = 0;
  // A small output with a long depth is summed in this many slices, which are then added up.
  int64_t slices = 1;
  int64_t row_blocks = 1;
  int64_t row_unit = kTileRows;
  int64_t column_blocks = 1;
  int64_t column_unit = 1;
  // A block's columns are done this many at a time.
  int64_t column_step = 1;
  // Whether each worker takes some of the rows, or else some of the columns.
  bool by_rows = true;
  int64_t tasks = 1;

 private:
  void CutDepth(const ProductSizes& sizes);
  void CutOutput(const ProductSizes& sizes, int workers);
};

// Whether products of this depth with at least this many rows all add their terms in one order, whatever
// their count of rows and of matrices. Their right operands must be constants, or else their rows as many.
bool SumsInOneOrder(int64_t least_rows, int64_t depth, int64_t element_size);

}  // namespace millrace::cpu

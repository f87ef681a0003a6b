#pragma once

#include <vector>

#include "cpu/kernels/indexing.h"
#include "cpu/kernels/strided_copy.h"
#include "cpu/linear/operands.h"
#include "cpu/plan/frame.h"
#include "cpu/vector/steps.h"

namespace millrace::cpu {

// Fused elementwise work and row reductions: a list of steps that is run on one tile of the arrays after
// another, so that the values between steps never leave L1.
//
// The domain is `rows` by `columns`, flat and row-major whatever the arrays' shapes are. A value has an
// element for each position, or one for each row. A tile is a range of whole rows; without row steps there
// is one column, and so any range is a tile.
class Program {
 public:
  // Bounds the table of values on the stack.
  static constexpr int kMostSteps = 512;

  int64_t rows() const { return rows_; }
  int64_t tile_rows() const { return tile_rows_; }
  // What each worker needs of Frame::tiles.
  int64_t tile_bytes() const { return tile_bytes_; }
  // A rough cost of `rows` rows.
  int64_t Cycles(int64_t rows) const { return 16 + rows * block_cycles_ / kBlock; }

  // The whole domain, on all workers.
  void Run(const Frame& frame) const;
  // The positions of a block that a product has just finished. With row steps it must be whole rows.
  void RunBlock(const Frame& frame, const OutputBlock& block) const;
  // At most tile_rows() rows from `first`. Returns the elements of the kept value, if there is one.
  const std::byte* RunTile(const Frame& frame, std::byte* tiles, int64_t first, int64_t count) const;

 private:
  friend class ProgramBuilder;

  enum class Kind : uint8_t {
    kSplat,
    kDense,
    kStrided,
    kGathered,
    kElementwise,
    kReduceRows,
    kBroadcastRows
  };

  // Step i makes value i.
  struct Step {
    Kind kind;
    bool stored = false;
    // Whether some step touches the value in whole blocks, and so needs room after it.
    bool in_blocks = false;
    // Whether every tile has the same elements, which a range of tiles then reads once.
    bool repeats = false;
    int16_t operands[3] = {};
    int16_t reader = 0;
    int32_t element_size = 0;
    // Elements in each row: 1 or the columns.
    int32_t width = 1;
    // Where in the tiles the value goes, unless it can be used where it lies.
    int32_t home = 0;
    StepFunction function = nullptr;
    int64_t detail = 0;
    BlockCopy copy = nullptr;
    Address input;
    Address output;
    // A part of one array's next tile, to be fetched while this step computes.
    Address ahead;
    int32_t ahead_bytes = 0;
    int32_t ahead_row_bytes = 0;
  };

  struct Lookup {
    Gather gather;
    Address indices;
  };

  // `runs` ranges of `count` rows each, `stride` rows apart.
  struct Tile {
    int64_t first;
    int64_t count;
    int64_t runs;
    int64_t stride;
    // The base of kCurrentBlock.
    intptr_t block_base;
    // Whether the tile before it was the last to use these homes.
    bool follows = false;
  };

  void RunRange(const Frame& frame, std::byte* tiles, int64_t first, int64_t last,
                intptr_t block_base = 0) const;
  template <bool kManyRuns>
  const std::byte* RunSteps(const Frame& frame, std::byte* tiles, const Tile& tile) const;

  std::vector<Step> steps_;
  std::vector<RangeReader> readers_;
  std::vector<Lookup> lookups_;
  int64_t rows_ = 0;
  int64_t columns_ = 1;
  int64_t tile_rows_ = 0;
  // If not 0, no tile crosses a multiple of it.
  int64_t run_length_ = 0;
  int64_t tile_bytes_ = 0;
  // The cost of kBlock rows.
  int64_t block_cycles_ = 0;
  int kept_ = 0;
};

}  // namespace millrace::cpu

#include "cpu/linear/product_schedule.h"

#include <bit>

#include "cpu/linear/tasks.h"
#include "cpu/target.h"

namespace millrace::cpu {
namespace {

// With fewer rows than this, fetching a block of weights from L3 takes longer than using it.
constexpr int64_t kLeastRowsPerFetch = 8 * kTileRows;
// A slice is long enough that adding up the slices costs nothing to speak of.
constexpr int64_t kLeastSliceDepth = 1024;
constexpr int64_t kMostSlices = 32;

bool HasOneTile(const ProductSizes& sizes) { return sizes.rows <= kTileRows; }

// Two FMAs a cycle, but no faster than L2 delivers the operands.
double Cycles(const ProductSizes& sizes) {
  const auto rows = static_cast<double>(sizes.rows);
  const auto depth = static_cast<double>(sizes.depth());
  const auto columns =
      static_cast<double>(sizes.panel_width == 1 ? sizes.columns : RoundUp(sizes.columns, sizes.lanes));
  const double arithmetic = rows * (depth + 8) * columns / static_cast<double>(2 * sizes.lanes);
  const double traffic = (rows + columns) * depth * static_cast<double>(sizes.element_size) / 32;
  constexpr double kCyclesPerBlock = 100;
  return static_cast<double>(sizes.batch) * (std::max(arithmetic, traffic) + kCyclesPerBlock);
}

bool IsTall(const ProductSizes& sizes) {
  constexpr int64_t kMostOutputs = 16384;
  return sizes.depth() >= std::max(2 * kLeastSliceDepth, 8 * std::max(sizes.rows, sizes.columns)) &&
         sizes.batch * sizes.rows * sizes.columns <= kMostOutputs && sizes.batch < kMostSlices;
}

// A tile's left rows take under half of L1.
int64_t BlockDepth(int64_t element_size) { return Caches().level1 / 16 / element_size; }

int64_t MostDepth(const ProductSizes& sizes) {
  if (sizes.panel_width == 1) return Caches().level1 / 4 / sizes.element_size;
  if (HasOneTile(sizes)) {
    // Nothing is reused, so the weights should stream: whole panels, or few enough rows to prefetch.
    if (sizes.right_is_packed && !IsTall(sizes)) return std::max<int64_t>(1, sizes.depth());
    if (std::abs(sizes.right_step) * sizes.element_size > 1024) return 16;
  }
  return BlockDepth(sizes.element_size);
}

}  // namespace

bool SumsInOneOrder(int64_t least_rows, int64_t depth, int64_t element_size) {
  return depth < 2 * kLeastSliceDepth && (least_rows > kTileRows || depth <= BlockDepth(element_size));
}

ProductSchedule::ProductSchedule(const ProductSizes& sizes, int workers) {
  CutDepth(sizes);
  if (IsTall(sizes)) {
    const int64_t most = std::min({kMostSlices, sizes.depth() / kLeastSliceDepth, std::ssize(depth_blocks)});
    slices = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(most)));
  }
  CutOutput(sizes, workers);
  // Tiles of 5 and 6 rows make up any count from 20 on, so such blocks may be equal to within a row.
  if (sizes.rows >= 4 * kTileRows * row_blocks) row_unit = 1;
}

void ProductSchedule::CutDepth(const ProductSizes& sizes) {
  const int64_t limit = MostDepth(sizes);
  const int64_t length = sizes.segment_length;
  if (sizes.depth() == 0) {
    depth_blocks.push_back({});
    return;
  }
  const int64_t parts = CeilDiv(length, limit);
  const int64_t groups = CeilDiv(sizes.segments, std::max<int64_t>(1, limit / length));
  for (int64_t group = 0; group < groups; ++group) {
    const Range segments = Piece(sizes.segments, 1, groups, group);
    for (int64_t part = 0; part < parts; ++part) {
      const Range within = Piece(length, sizes.panel_width == 1 ? sizes.lanes : 1, parts, part);
      depth_blocks.push_back(
          {segments, within, {segments.first * length + within.first, segments.count * within.count}});
      most_depth = std::max(most_depth, depth_blocks.back().depths.count);
    }
  }
}

void ProductSchedule::CutOutput(const ProductSizes& sizes, int workers) {
  // A quarter of L2 each for a block of weights, the next one, the output's block and the left rows.
  const int64_t quarter = Caches().level2 / 4 / sizes.element_size;
  const bool streams = HasOneTile(sizes) && (sizes.right_is_packed || sizes.right_step != 0);
  column_unit = sizes.panel_width == 1 ? 4 : sizes.panel_width;
  const int64_t column_units = CeilDiv(sizes.columns, column_unit);
  const int64_t most_columns = quarter / (streams ? sizes.rows : std::max(most_depth, 2 * kTileRows));
  const int64_t step_units = std::max<int64_t>(1, most_columns / column_unit);
  column_step = step_units * column_unit;
  // A copy of the left rows should serve many columns.
  column_blocks = CeilDiv(column_units, sizes.copies_left ? 8 * step_units : step_units);

  // If the weights stay in cache, small blocks cost nothing, and the callback finds them in L1.
  const bool weights_stay = column_blocks == 1 && depth_blocks.size() == 1 && sizes.right_is_packed;
  const int64_t most_outputs = weights_stay ? Caches().level1 / 2 / sizes.element_size : quarter;
  const int64_t least_rows = weights_stay ? 4 * kTileRows : 2 * kLeastRowsPerFetch;
  const int64_t most_rows = std::clamp(
      most_outputs / std::max(CeilDiv(sizes.columns, column_blocks), sizes.copies_left ? most_depth : 1),
      least_rows, kMostBlockRows);
  const int64_t tiles = CeilDiv(sizes.rows, kTileRows);
  row_blocks = CeilDiv(tiles, most_rows / kTileRows);

  tasks = TaskCount(Cycles(sizes), workers);
  const int64_t matrices = sizes.batch * slices;
  const int64_t shares = std::min<int64_t>(tasks, workers);
  // Sharing out rows keeps each worker's activations in its own cache from one product to the next.
  // Even thin shares of them are better than panels that would leave a worker idle for a tenth of the time.
  const bool panels_are_uneven = 10 * RoundUp(column_units, shares) * column_unit >= 11 * sizes.columns;
  const int64_t least_share = panels_are_uneven ? kLeastRowsPerFetch / 2 : kLeastRowsPerFetch;
  by_rows = sizes.rows >= sizes.columns || (sizes.right_is_packed && sizes.rows >= least_share * shares);
  if (matrices >= tasks || (matrices % shares == 0 && !sizes.right_is_packed)) return;

  // Rows of the right operand that stream from memory should stay long.
  const int64_t wanted = CeilDiv(streams && sizes.right_step != 0 ? shares : tasks, matrices);
  if (by_rows) {
    const int64_t thinnest = weights_stay ? tiles : sizes.rows / kLeastRowsPerFetch;
    row_blocks = std::max(row_blocks, std::min(CeilDiv(wanted, column_blocks), thinnest / shares * shares));
    row_blocks = std::min(tiles, RoundUp(row_blocks, shares));
    column_blocks = std::max(column_blocks, std::min(column_units, CeilDiv(shares, row_blocks * matrices)));
  } else {
    column_blocks =
        std::max(column_blocks, std::min(CeilDiv(wanted, row_blocks), column_units / 4 / shares * shares));
    column_blocks = std::min(column_units, RoundUp(column_blocks, shares));
    row_blocks = std::max(row_blocks, std::min(tiles, CeilDiv(shares, column_blocks * matrices)));
  }
  // Blocks are few enough to be taken one by one.
  if (tasks > 1) tasks = std::max(tasks, std::min(4 * tasks, matrices * row_blocks * column_blocks));
}

}  // namespace millrace::cpu

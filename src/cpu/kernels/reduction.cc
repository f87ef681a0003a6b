#include "cpu/kernels/reduction.h"

#include <algorithm>
#include <cstring>

namespace millrace::cpu {
namespace {

// Tiles that are joined into one part. More would save little traffic, and leave too few tasks.
constexpr int64_t kTilesPerPart = 16;

}  // namespace

PartialReduction::PartialReduction(ir::Combiner combiner, DType dtype, AxisSplit split)
    : split_(split),
      element_size_(ElementSize(dtype)),
      join_(combiner, dtype),
      copy_(BlockCopyFor(element_size_)),
      reduce_row_(RowReduction(combiner, dtype)),
      tile_rows_(std::max<int64_t>(kTile / split.inner, 1)),
      part_rows_(split.inner == 1 ? kTile : tile_rows_ * kTilesPerPart),
      parts_(CeilDiv(split.length, part_rows_)) {}

// Whole tiles are joined element by element, so that narrow rows fill the vectors too. Then the halves of the
// total are folded onto each other.
void PartialReduction::ReduceColumns(const Frame& frame, const Program& program, std::byte* tiles,
                                     int64_t first, int64_t rows, int64_t width, std::byte* out) const {
  std::byte* total = tiles + program.tile_bytes();
  const int64_t row_bytes = width * element_size_;
  for (int64_t row = 0; row < rows; row += tile_rows_) {
    const int64_t count = std::min(tile_rows_, rows - row) * width;
    const std::byte* tile = program.RunTile(frame, tiles, first + row * split_.inner, count);
    if (row == 0) {
      std::memcpy(total, tile, count * element_size_);
    } else {
      join_(total, total, tile, count);
    }
  }
  for (int64_t left = std::min(tile_rows_, rows); left > 1; left -= left / 2) {
    join_(total, total, total + (left - left / 2) * row_bytes, left / 2 * width);
  }
  std::memcpy(out, total, row_bytes);
}

// A tile holds many planes. Their first rows are gathered, then their second rows, and so on.
void PartialReduction::ReduceSmallPlanes(const Frame& frame, const Program& program, std::byte* out) const {
  const int64_t plane = split_.length * split_.inner;
  const int64_t row_bytes = split_.inner * element_size_;
  ForPieces(
      frame.workers, split_.outer, program.Cycles(plane) + plane,
      [&](int64_t first, int64_t last, int worker) {
        std::byte* tiles = frame.TilesOf(worker);
        std::byte* terms = tiles + program.tile_bytes();
        for (; first < last; first += kTile / plane) {
          const Block rows = {std::min(kTile / plane, last - first), split_.inner, plane, 1, split_.inner};
          const std::byte* tile = program.RunTile(frame, tiles, first * plane, rows.rows * plane);
          std::byte* totals = out + first * row_bytes;
          copy_(totals, tile, rows);
          for (int64_t i = 1; i < split_.length; ++i) {
            copy_(terms, tile + i * row_bytes, rows);
            join_(totals, totals, terms, rows.rows * split_.inner);
          }
        }
      });
}

void PartialReduction::Run(const Frame& frame, const Program& program, std::byte* out) const {
  if (split_.length <= 2 * kTilesPerPart && 8 * split_.length * split_.inner <= kTile)
    return ReduceSmallPlanes(frame, program, out);
  const int64_t across = CeilDiv(split_.inner, kTile);
  const int64_t width = RoundUp(CeilDiv(split_.inner, across), across > 1 ? kBlock : 1);
  const int64_t elements = std::min(part_rows_, split_.length) * width;
  const int64_t cycles = program.Cycles(elements) + elements / 4;
  ForPieces(
      frame.workers, split_.outer * parts_ * across, cycles, [&](int64_t task, int64_t last, int worker) {
        std::byte* tiles = frame.TilesOf(worker);
        for (; task < last; ++task) {
          const int64_t part = task / across;
          const int64_t column = task % across * width;
          if (column >= split_.inner) continue;
          const int64_t row = part % parts_ * part_rows_;
          const int64_t rows = std::min(part_rows_, split_.length - row);
          const int64_t first = (part / parts_ * split_.length + row) * split_.inner + column;
          std::byte* result = out + (part * split_.inner + column) * element_size_;
          if (split_.inner == 1) {
            reduce_row_(result, program.RunTile(frame, tiles, first, rows), nullptr, nullptr, 1, rows);
          } else {
            ReduceColumns(frame, program, tiles, first, rows, std::min(width, split_.inner - column), result);
          }
        }
      });
}

void Scan::Run(std::byte* out, const std::byte* in, const Workers& workers) const {
  const int64_t row_bytes = split_.inner * element_size_;
  const int64_t plane_bytes = split_.length * row_bytes;
  if (split_.inner == 1) {
    return ForPieces(workers, split_.outer, 3 * split_.length, [&](int64_t first, int64_t last, int) {
      scan_rows_(out + first * plane_bytes, in + first * plane_bytes, nullptr, nullptr, last - first,
                 split_.length);
    });
  }
  constexpr int64_t kWidth = 512;
  const int64_t across = CeilDiv(split_.inner, kWidth);
  const int64_t cycles = split_.length * (8 + std::min(kWidth, split_.inner) / 4);
  ForPieces(workers, split_.outer * across, cycles, [&](int64_t task, int64_t last, int) {
    for (; task < last; ++task) {
      const int64_t column = task % across * kWidth;
      const int64_t width = std::min(kWidth, split_.inner - column);
      const int64_t start = task / across * plane_bytes + column * element_size_;
      std::memcpy(out + start, in + start, width * element_size_);
      for (int64_t i = 1, at = start + row_bytes; i < split_.length; ++i, at += row_bytes) {
        join_(out + at, out + at - row_bytes, in + at, width);
      }
    }
  });
}

}  // namespace millrace::cpu

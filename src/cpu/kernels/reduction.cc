#include "cpu/kernels/reduction.h"

#include <algorithm>
#include <cstring>

namespace millrace::cpu {
namespace {

// Tiles that are joined into one part. More would save little traffic, and leave too few tasks.
constexpr int64_t kTilesPerPart = 16;
// Rows that are joined in one go, four at a time: the chain of roundings is no longer than a part's.
constexpr int64_t kMostPlaneRows = 4 * kTilesPerPart;

}  // namespace

PartialReduction::PartialReduction(ir::Combiner combiner, DType dtype, AxisSplit split)
    : split_(split),
      element_size_(ElementSize(dtype)),
      join_(combiner, dtype),
      reduce_row_(RowReduction(combiner, dtype)),
      reduce_planes_(VectorPlaneReduction(combiner, dtype)),
      tile_rows_(std::max<int64_t>(kTile / split.inner, 1)),
      part_rows_(split.inner == 1 ? kTile : tile_rows_ * kTilesPerPart),
      parts_(CeilDiv(split.length, part_rows_)) {}

void PartialReduction::ReducePlanes(std::byte* out, const std::byte* in, int64_t planes, int64_t rows,
                                    int64_t width) const {
  if (reduce_planes_ != nullptr && width > 1) return reduce_planes_(out, in, planes, rows, width);
  const int64_t row_bytes = width * element_size_;
  for (int64_t plane = 0; plane < planes; ++plane, out += row_bytes, in += rows * row_bytes) {
    std::memcpy(out, in, row_bytes);
    for (int64_t row = 1; row < rows; ++row) join_(out, out, in + row * row_bytes, width);
  }
}

// Whole tiles are joined element by element, so that narrow rows fill the vectors too. Then the halves of the
// total are folded onto each other, until few rows are left.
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
  int64_t left = std::min(tile_rows_, rows);
  for (; left > kTilesPerPart; left -= left / 2) {
    join_(total, total, total + (left - left / 2) * row_bytes, left / 2 * width);
  }
  ReducePlanes(out, total, 1, left, width);
}

// A tile holds whole planes.
void PartialReduction::ReduceSmallPlanes(const Frame& frame, const Program& program, std::byte* out) const {
  const int64_t plane = split_.length * split_.inner;
  ForPieces(frame.workers, split_.outer, program.Cycles(plane) + plane / 2,
            [&](int64_t first, int64_t last, int worker) {
              for (; first < last; first += kTile / plane) {
                const int64_t planes = std::min(kTile / plane, last - first);
                ReducePlanes(out + first * split_.inner * element_size_,
                             program.RunTile(frame, frame.TilesOf(worker), first * plane, planes * plane),
                             planes, split_.length, split_.inner);
              }
            });
}

void PartialReduction::Run(const Frame& frame, const Program& program, std::byte* out) const {
  if (split_.length <= kMostPlaneRows && split_.length * split_.inner <= kTile)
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

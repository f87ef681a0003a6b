#pragma once

#include <cstdint>

#include "base/dims.h"
#include "base/dtype.h"

// The innermost loops of a product. They take pointers, strides and counts, in elements, and know nothing of
// threads or caches.

namespace millrace::cpu {

// A tile of 6 rows by 2 vectors holds 12 sums; with two vectors of weights and one broadcast that is 15 of
// AVX2's 16 registers. With 32 registers the tile is 4 vectors wide. More rows would need more pointers than
// x86 has registers for.
inline constexpr int64_t kTileRows = 6;

// The offsets of a single row or segment.
inline constexpr int64_t kNoOffset[] = {0};

// Where sums go: out = clamp(sum + bias + addend + last_bias).
struct Destination {
  void* out = nullptr;
  const void* bias = nullptr;    // By column.
  const void* addend = nullptr;  // Laid out as `out`.
  bool has_min = false;
  bool has_max = false;
  double min = 0;
  double max = 0;
  const void* last_bias = nullptr;

  // For a sum that is made in parts, each added to the output.
  Destination ForPart(bool first, bool last) const {
    return {out, first ? bias : nullptr,    first ? addend : out, has_min && last, has_max && last, min,
            max, last ? last_bias : nullptr};
  }
};

// A block of a product. Row r of the left operand is read in place, as segments of equal length:
//   left[left_rows[r] + segments[s] + i * left_step], at depth k = s * segment_length + i.
// This separable form of an indirection table covers the windows of a convolution as well as plain matrices.
// The right operand is in panels of `panel_width` columns, the last padded to whole vectors:
//   right[column / panel_width * panel_stride + k * right_step + column % panel_width].
struct ProductBlock {
  int64_t rows;
  int64_t columns;

  const void* left;
  const int64_t* left_rows;
  const int64_t* segments;
  int64_t segment_count;
  int64_t segment_length;
  int64_t left_step;

  const void* right;
  int64_t right_step;
  int64_t panel_width;
  int64_t panel_stride;
  // How far from `right` the panels of the next block lie. They are fetched while this one is computed.
  int64_t next_right;

  Destination to;
  const int64_t* out_rows;

  // If not 0, how far each left row lies from that of the next tile, which is then fetched ahead too. The
  // rows must be runs.
  int64_t next_left = 0;
};

// Copies a strided matrix into panels as ProductBlock describes them, with `right_step` equal to their width.
struct PanelCopy {
  const void* from;
  int64_t depth;
  int64_t depth_stride;
  int64_t columns;
  int64_t column_stride;
  const void* column_scale;  // Optional.
  void* to;
  int64_t panel_width;  // Whole vectors, or 1.
  int64_t panel_stride;
};

// From one matrix of a batch to the next.
struct MatrixSteps {
  int64_t left;
  int64_t right;
  int64_t out;
};

struct ProductKernels {
  int64_t lanes;
  int64_t tile_vectors;
  // Broadcasts each left element over vectors of columns.
  void (*multiply)(const ProductBlock&);
  // Has its vectors along the depth, for outputs too narrow to fill one. Both steps and the panel width are
  // 1, and a segment is at least a vector long. May be null.
  void (*dot)(const ProductBlock&);
  void (*pack)(const PanelCopy&);
  // What `multiply` does, for `count` matrices of one segment and fewer columns than lanes. Their right
  // operands need no padding. May be null.
  void (*multiply_narrow)(const ProductBlock& first, const MatrixSteps& steps, int64_t count) = nullptr;

  // As wide as a tile, or narrower where that leaves the last panel fuller.
  int64_t PanelWidth(int64_t columns) const {
    const int64_t vectors = CeilDiv(columns, lanes);
    return vectors == 0 ? lanes : CeilDiv(vectors, CeilDiv(vectors, tile_vectors)) * lanes;
  }
};

// For the current target.
const ProductKernels& ProductKernelsFor(DType dtype);

// Those with half as many lanes and the same arithmetic, or null if the current target has none.
const ProductKernels* HalfWidthProductKernels(DType dtype);

// What `pack` does, one element at a time.
template <typename T>
void PackElements(const PanelCopy& copy, int64_t lanes, int64_t first_depth = 0) {
  const T* scale = static_cast<const T*>(copy.column_scale);
  const int64_t padded = copy.panel_width == 1 ? copy.columns : RoundUp(copy.columns, lanes);
  for (int64_t c = 0; c < padded && first_depth < copy.depth; ++c) {
    T* to = static_cast<T*>(copy.to) + c / copy.panel_width * copy.panel_stride + c % copy.panel_width;
    for (int64_t k = first_depth; k < copy.depth; ++k) {
      T value = T();
      if (c < copy.columns) {
        value = static_cast<const T*>(copy.from)[k * copy.depth_stride + c * copy.column_stride];
        if (std::is_floating_point_v<T> && scale != nullptr) value *= scale[c];
      }
      to[k * copy.panel_width] = value;
    }
  }
}

}  // namespace millrace::cpu

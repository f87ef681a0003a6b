#pragma once

#include <memory>

#include "cpu/linear/addressing.h"

namespace millrace::cpu {

// Matrices of weights as they lie in the caller's memory, and the panels that they are copied into.
struct PanelLayout {
  const ProductKernels* kernels;
  Elements elements;
  ProductAxes batch;  // Merged, as is `depth`. Only their `right` strides count.
  ProductAxes depth;
  int64_t columns;
  int64_t column_stride;
  int64_t width;
  bool scale_per_batch = false;

  // Of one matrix, and of all.
  int64_t PackedSize() const { return CheckedProduct(Count(depth), RoundUp(columns, width)); }
  int64_t PackedBytes() const { return elements.AlignedBytes(CheckedProduct(Count(batch), PackedSize())); }

  // Copies part of the matrix at `from` into panels that start at `to`. `scale` is that of its column 0.
  void PackBlock(const void* from, const void* scale, Range depths, Range some_columns, void* to,
                 int64_t panel_stride) const;
  // Copies every matrix, each into panels of its full depth.
  void PackAll(const void* from, const void* scale, void* to, const Workers& workers) const;

  // Equal for two layouts only if they pack the same bytes.
  Dims Key() const;
};

using PackedWeights = std::shared_ptr<const std::byte>;

// The live packed copy of `weights` that was made under the same `key`, or else a new one of `bytes` bytes,
// filled by pack(from, scale, to).
PackedWeights SharePacked(const ConstantWeights& weights, const Dims& key, int64_t bytes,
                          const Workers& workers,
                          FunctionRef<void(const void* from, const void* scale, void* to)> pack);

// The same, for plain panels.
PackedWeights SharePacked(const ConstantWeights& weights, const PanelLayout& layout, const Workers& workers);

}  // namespace millrace::cpu

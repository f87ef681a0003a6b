#pragma once

#include <optional>

#include "base/workers.h"
#include "cpu/kernels/scatter_add.h"
#include "cpu/vector/steps.h"

namespace millrace::cpu {

// out[i, j] = table[i, clamp(indices[j])], for a dense table of `outer` by `extent` rows.
class Gather {
 public:
  Gather(DType index_type, int64_t outer, int64_t extent, int64_t index_count, int64_t row_bytes);

  void Run(std::byte* out, const std::byte* table, const std::byte* indices, const Workers& workers) const;

  int64_t row_bytes() const { return row_bytes_; }
  // Where a range of the result's bytes lies in the table, if it is part of one row and `touched` bytes may
  // be read from there; otherwise null.
  const std::byte* Find(const std::byte* table, const std::byte* indices, int64_t first, int64_t bytes,
                        int64_t touched) const;
  void Read(std::byte* out, const std::byte* table, const std::byte* indices, int64_t first,
            int64_t bytes) const;

 private:
  void CopyRows(std::byte* out, const std::byte* table, const std::byte* indices, int64_t first,
                int64_t last) const;

  using Loop = void (*)(std::byte* out, const std::byte* table, const std::byte* indices, int64_t count,
                        int64_t extent, int64_t row_bytes);

  Loop loop_;
  int64_t index_size_;
  int64_t outer_;
  int64_t extent_;
  int64_t index_count_;
  int64_t row_bytes_;
};

// In order, out[indices[j]] = combine(out[indices[j]], updates[j]), for rows of `row_size` elements. Indices
// outside [0, extent) are skipped.
class Scatter {
 public:
  Scatter(ir::Combiner combiner, DType dtype, DType index_type, int64_t extent, int64_t index_count,
          int64_t row_size);

  // Takes updates[clamp(picks[j])] in place of updates[j], which spares an embedding bag the gathered rows.
  void PickUpdates(DType pick_type, int64_t update_count) {
    has_wide_picks_ = pick_type == DType::kI64;
    last_pick_ = update_count - 1;
  }

  // `picks` is null without PickUpdates.
  void Run(std::byte* out, const std::byte* updates, const std::byte* indices, const std::byte* picks,
           const Workers& workers) const;

 private:
  void Apply(std::byte* out, const int64_t* to, const std::byte* updates, const int64_t* from,
             int64_t count) const;

  AddRows add_ = nullptr;       // Or whatever else the combiner does.
  std::optional<Joiner> join_;  // None to replace.
  bool has_wide_indices_;
  bool has_wide_picks_ = false;
  int64_t last_pick_ = 0;
  int64_t extent_;
  int64_t index_count_;
  int64_t row_size_;
  int64_t row_bytes_;
};

}  // namespace millrace::cpu

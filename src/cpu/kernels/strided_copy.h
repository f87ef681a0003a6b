#pragma once

#include "base/workers.h"
#include "cpu/kernels/block_copy.h"
#include "cpu/plan/layout.h"

namespace millrace::cpu {

// Copies an array from one layout to another. Offsets are the caller's to add, and the two must not overlap.
class StridedCopy {
 public:
  StridedCopy(const Layout& to, const Layout& from, int64_t element_size);

  void Run(std::byte* to, const std::byte* from, const Workers& workers) const;

 private:
  struct Axis {
    int64_t size = 1;
    int64_t from = 0;
    int64_t to = 0;
  };

  void ChooseBlock(SmallVector<Axis, 4> axes);
  void CopyPiece(std::byte* to, const std::byte* from, const Block& block) const;

  int64_t element_size_;
  BlockCopy copy_;
  SmallVector<Axis, 4> outer_;
  Axis rows_;
  Axis columns_;
  // The most rows and columns in one piece, and the pieces in all.
  int64_t piece_rows_;
  int64_t piece_columns_;
  int64_t pieces_;
  // The pieces that are copied before the next rows are, from the axes that lie inside the rows'.
  int64_t within_rows_ = 1;
  bool stages_ = false;
};

// Reads any row-major range of an array into dense memory.
class RangeReader {
 public:
  RangeReader(const Layout& layout, int64_t element_size);

  // Where the range lies, if it is one run in memory from which `touched` elements may be read; otherwise
  // null.
  const std::byte* Find(const std::byte* from, int64_t first, int64_t count, int64_t touched) const;
  void Read(std::byte* to, const std::byte* from, int64_t first, int64_t count) const;

 private:
  int64_t OffsetOfRow(int64_t row) const;

  StridedAxes axes_;  // Two or more.
  int64_t element_size_;
  // Just past the element that lies last in memory.
  int64_t end_ = 1;
  BlockCopy copy_;
};

}  // namespace millrace::cpu

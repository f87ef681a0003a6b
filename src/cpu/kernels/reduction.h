#pragma once

#include "cpu/vector/program.h"

namespace millrace::cpu {

// An array as three axes, of which the middle one is reduced or scanned.
struct AxisSplit {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

// Shortens the middle axis of a program's kept value to parts() partial results. The parts depend on the
// sizes alone, so any number of threads gives the same bits; and since each stage joins only a few terms in
// sequence, long sums stay accurate.
class PartialReduction {
 public:
  // The program must take tiles of this many elements.
  static constexpr int64_t kTile = 1024;

  PartialReduction(ir::Combiner combiner, DType dtype, AxisSplit split);

  int64_t parts() const { return parts_; }
  // What each worker needs of Frame::tiles, after the program's own.
  int64_t tile_bytes() const { return kTile * element_size_; }
  void Run(const Frame& frame, const Program& program, std::byte* out) const;

 private:
  void ReducePlanes(std::byte* out, const std::byte* in, int64_t planes, int64_t rows, int64_t width) const;
  void ReduceColumns(const Frame& frame, const Program& program, std::byte* tiles, int64_t first,
                     int64_t rows, int64_t width, std::byte* out) const;
  void ReduceSmallPlanes(const Frame& frame, const Program& program, std::byte* out) const;

  AxisSplit split_;
  int64_t element_size_;
  Joiner join_;
  StepFunction reduce_row_;
  PlaneReduction reduce_planes_;
  int64_t tile_rows_;
  int64_t part_rows_;
  int64_t parts_;
};

class Scan {
 public:
  Scan(ir::Combiner combiner, DType dtype, AxisSplit split)
      : split_(split),
        element_size_(ElementSize(dtype)),
        join_(combiner, dtype),
        scan_rows_(RowScan(combiner, dtype)) {}

  void Run(std::byte* out, const std::byte* in, const Workers& workers) const;

 private:
  AxisSplit split_;
  int64_t element_size_;
  Joiner join_;
  StepFunction scan_rows_;
};

}  // namespace millrace::cpu

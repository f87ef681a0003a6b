// ProductKernels::pack, with vectors. Included once for each target, after <hwy/highway.h>.

#if defined(MILLRACE_CPU_LINEAR_PANELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef MILLRACE_CPU_LINEAR_PANELS_INL_H_
#undef MILLRACE_CPU_LINEAR_PANELS_INL_H_
#else
#define MILLRACE_CPU_LINEAR_PANELS_INL_H_
#endif

#include <algorithm>

#include "cpu/kernels/squares-inl.h"
#include "cpu/linear/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

// Copies one vector's columns over a range of depths.
template <typename T, typename Access>
HWY_INLINE void PackVectors(const PanelCopy& copy, int64_t column, T* to, int64_t first, int64_t last,
                            Access access) {
  const T* from = static_cast<const T*>(copy.from) + column;
  const int64_t from_step = copy.depth_stride;
  const int64_t to_step = copy.panel_width;
  if (copy.column_scale == nullptr) {
    for (int64_t k = first; k < last; ++k)
      hn::StoreU(access.Load(from + k * from_step), Tag<T>(), to + k * to_step);
    return;
  }
  const Vector<T> scale = access.Load(static_cast<const T*>(copy.column_scale) + column);
  for (int64_t k = first; k < last; ++k) {
    hn::StoreU(hn::Mul(access.Load(from + k * from_step), scale), Tag<T>(), to + k * to_step);
  }
}

template <typename T>
void PackAdjacentColumns(const PanelCopy& copy) {
  // As many rows at a time as L1 has ways, so that both reads and writes come in runs.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t first = 0; first < copy.depth; first += kRowsAtOnce) {
    const int64_t last = std::min(copy.depth, first + kRowsAtOnce);
    T* panel = static_cast<T*>(copy.to);
    for (int64_t column = 0, within = 0; column < copy.columns; column += kLanes<T>) {
      if (column + kLanes<T> <= copy.columns) {
        PackVectors(copy, column, panel + within, first, last, WholeVector<T>());
      } else {
        PackVectors(copy, column, panel + within, first, last, PartVector<T>{copy.columns - column});
      }
      within += kLanes<T>;
      if (within == copy.panel_width) {
        within = 0;
        panel += copy.panel_stride;
      }
    }
  }
}

// Transposes squares of 16 bytes a side. Returns the depth that it reached.
template <typename T>
HWY_INLINE int64_t PackAdjacentDepths([[maybe_unused]] const PanelCopy& copy) {
#if HWY_TARGET == HWY_SCALAR
  return 0;
#else
  constexpr int kSide = kSquareSide<T>;
  const hn::Full128<T> d;
  const int64_t depth = copy.depth / kSide * kSide;
  const int64_t width = copy.panel_width;
  const auto* scale = static_cast<const T*>(copy.column_scale);
  auto* panel = static_cast<T*>(copy.to);
  for (int64_t column = 0, panel_end = width; column < RoundUp(copy.columns, kLanes<T>); column += kSide) {
    // The padding repeats the last column.
    const T* from[kSide];
    T factors[kSide];
    MILLRACE_UNROLL for (int i = 0; i < kSide; ++i) {
      const int64_t source = std::min(column + i, copy.columns - 1);
      from[i] = static_cast<const T*>(copy.from) + source * copy.column_stride;
      factors[i] = scale != nullptr ? scale[source] : 1;
    }
    const auto factor = hn::LoadU(d, factors);
    if (column == panel_end) {
      panel_end += width;
      panel += copy.panel_stride;
    }
    T* to = panel + column + width - panel_end;
    for (int64_t k = 0; k < depth; k += kSide, to += kSide * width) {
      hn::Vec<decltype(d)> lines[kSide];
      MILLRACE_UNROLL for (int i = 0; i < kSide; ++i) lines[i] = hn::LoadU(d, from[i] + k);
      TransposeSquares(d, lines);
      MILLRACE_UNROLL for (int i = 0; i < kSide; ++i) {
        hn::StoreU(std::is_floating_point_v<T> ? hn::Mul(lines[i], factor) : lines[i], d, to + i * width);
      }
    }
  }
  return depth;
#endif
}

template <typename T>
void Pack(const PanelCopy& copy) {
  const bool whole_vectors = copy.panel_width % kLanes<T> == 0;
  if (whole_vectors && copy.column_stride == 1) return PackAdjacentColumns<T>(copy);
  PackElements<T>(copy, kLanes<T>, whole_vectors && copy.depth_stride == 1 ? PackAdjacentDepths<T>(copy) : 0);
}

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

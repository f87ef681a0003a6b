#include "cpu/linear/product_kernels.h"

#include <algorithm>

#include "cpu/linear/complex_product_kernels.h"
#include "cpu/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/linear/product_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/linear/panels-inl.h"
#include "cpu/linear/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileVectors = kRegisters / 8;
constexpr int64_t kCacheLine = 64;
constexpr int64_t kLongestShortRow = 64;

// Part of a block: a few rows, and some of the columns.
struct Strip {
  int64_t row;
  int64_t first_column;
  int64_t last_column;
  int64_t first_panel;
  // The strips share the fetching of the next block: this one's part, in bytes from a panel and for each
  // depth.
  int64_t fetch_start;
  int64_t fetch_step;
  // A strip that has no such part fetches left rows instead, one with each of its first tiles.
  bool fetches_left;
};

// Stores a tile whose last vector is not full. It comes through memory, so that all tiles share this code.
template <typename T>
HWY_NOINLINE void StoreRagged(const Vector<T> (*vectors)[kTileRows], int64_t row_count, int64_t columns,
                              const Destination& to, const int64_t* rows, int64_t column) {
  for (int64_t c = 0; c < columns; c += kLanes<T>, ++vectors) {
    Vector<T> sums[kTileRows][1];
    MILLRACE_UNROLL for (int r = 0; r < kTileRows; ++r) sums[r][0] = (*vectors)[r < row_count ? r : 0];
    if (c + kLanes<T> <= columns) {
      StoreTile<T>(sums, to, rows, column + c, WholeVector<T>(), row_count);
    } else {
      StoreTile<T>(sums, to, rows, column + c, PartVector<T>{columns - c}, row_count);
    }
  }
}

template <typename T>
HWY_INLINE void PrefetchToWrite(const T& element) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Highway's targets do not name this instruction, so the builtin would ask only to read.
  asm volatile("prefetchw %0" : : "m"(element));
#else
  __builtin_prefetch(&element, 1);
#endif
}

// Asks for what StoreTile will touch, so that it comes while the sums are made. Those lines may belong to
// whichever core last used that part of the arena, and then take several hundred cycles.
template <typename T, int kRows, int kVectors>
HWY_INLINE void PrefetchTile(const Destination& to, const int64_t* rows, int64_t first_column, int64_t end) {
  constexpr int64_t kStep = std::min<int64_t>(kCacheLine / sizeof(T), kVectors * kLanes<T>);
  MILLRACE_UNROLL for (int64_t reach = kStep; reach <= kVectors * kLanes<T>; reach += kStep) {
    const int64_t column = std::min(first_column + reach, end) - 1;
    const T* out = static_cast<const T*>(to.out) + column;
    KeepInRegister(out);
    MILLRACE_UNROLL for (int r = 0; r < kRows; ++r) PrefetchToWrite(out[rows[r]]);
    // To a single row, what a recurrent cell adds in each step is a bias.
    if (kRows == 1 && to.bias != nullptr) __builtin_prefetch(static_cast<const T*>(to.bias) + column);
    if (to.addend == nullptr) continue;
    const T* addend = static_cast<const T*>(to.addend) + column;
    KeepInRegister(addend);
    MILLRACE_UNROLL for (int r = 0; r < kRows; ++r) __builtin_prefetch(addend + rows[r]);
  }
}

// The microkernel. A tile is kRows by kPanels panels, of which it uses kVectors vectors each.
template <typename T, int kRows, int kVectors, int kPanels = 1>
void MultiplyStrip(const ProductBlock& block, const Strip& strip) {
  constexpr int kWidth = kVectors * kPanels;
  const Tag<T> d;
  const T* left[kRows];
  MILLRACE_UNROLL for (int r = 0; r < kRows; ++r) {
    left[r] = static_cast<const T*>(block.left) + block.left_rows[strip.row + r];
    KeepInRegister(left[r]);
  }
  const T* panel = static_cast<const T*>(block.right) + strip.first_panel * block.panel_stride;
  int64_t fetched_rows = kRows > 2 && strip.fetches_left ? strip.first_panel : kRows;
  for (int64_t column = strip.first_column; column < strip.last_column; column += kWidth * kLanes<T>) {
    Vector<T> sums[kRows][kWidth];
    ClearTile<T>(sums);
    // A single short row belongs to a model so small that it stays in L1.
    if (kRows > 1 || block.segment_length > kLongestShortRow)
      PrefetchTile<T, kRows, kWidth>(block.to, block.out_rows + strip.row, column, strip.last_column);
    const T* right = panel;
    uintptr_t fetch = reinterpret_cast<uintptr_t>(panel) + strip.fetch_start;
    int64_t fetch_step = strip.fetch_step;
    if (fetched_rows < kRows) {
      fetch = reinterpret_cast<uintptr_t>(block.left) +
              (block.left_rows[strip.row + fetched_rows++] + block.next_left) * sizeof(T);
      fetch_step = sizeof(T);
    }
    for (int64_t segment = 0; segment < block.segment_count; ++segment) {
      int64_t at = block.segments[segment];
      int64_t remaining = block.segment_length;
      do {
        Vector<T> weights[kWidth];
        MILLRACE_UNROLL for (int v = 0; v < kWidth; ++v) {
          weights[v] = hn::LoadU(d, right + v / kVectors * block.panel_stride + v % kVectors * kLanes<T>);
        }
        if constexpr (kRows > 2) __builtin_prefetch(reinterpret_cast<const void*>(fetch), 0, 2);
        MILLRACE_UNROLL for (int r = 0; r < kRows; ++r) {
          const Vector<T> value = hn::Set(d, left[r][at]);
          MILLRACE_UNROLL for (int v = 0; v < kWidth; ++v) {
            sums[r][v] = MultiplyAdd(value, weights[v], sums[r][v]);
          }
        }
        at += block.left_step;
        right += block.right_step;
        fetch += fetch_step;
      } while (--remaining != 0);
    }
    const int64_t* rows = block.out_rows + strip.row;
    if (column + kWidth * kLanes<T> <= strip.last_column) [[likely]] {
      StoreTile<T>(sums, block.to, rows, column, WholeVector<T>());
    } else {
      Vector<T> spilled[kWidth][kTileRows];
      MILLRACE_UNROLL for (int i = 0; i < kRows * kWidth; ++i) spilled[i % kWidth][i / kWidth] =
          sums[i / kWidth][i % kWidth];
      StoreRagged<T>(spilled, kRows, strip.last_column - column, block.to, rows, column);
    }
    panel += kPanels * block.panel_stride;
  }
}

template <typename T, int kRows, int kVectors = kTileVectors>
HWY_INLINE void MultiplyStripOfWidth(int64_t vectors, const ProductBlock& block, const Strip& strip) {
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return MultiplyStripOfWidth<T, kRows, kVectors - 1>(vectors, block, strip);
  }
  MultiplyStrip<T, kRows, kVectors>(block, strip);
}

// All the columns of up to `rows` rows. Returns how many rows it did.
template <typename T, int kRows = kTileRows>
HWY_INLINE int64_t MultiplyRows(int64_t rows, const ProductBlock& block, int64_t whole_panels, Strip& strip) {
  if constexpr (kRows > 1) {
    constexpr int kFewer = kTuned<T> ? kRows - 1 : kRows / 2;
    if (rows < kRows) return MultiplyRows<T, kFewer>(rows, block, whole_panels, strip);
  }
  const auto advance_to = [&](int64_t panel) {
    strip.first_column = strip.last_column;
    strip.last_column = std::min(block.columns, panel * block.panel_width);
    return strip.first_column < strip.last_column;
  };
  // Two FMA units of latency 4 need 8 sums in flight, so few rows take several panels at a time.
  if constexpr (constexpr int kPanels = 8 / (kRows * kTileVectors); kPanels > 1) {
    const int64_t panels = whole_panels / kPanels * kPanels;
    if (block.panel_width == kTileVectors * kLanes<T> && advance_to(panels)) {
      MultiplyStrip<T, kRows, kTileVectors, kPanels>(block, strip);
      strip.first_panel = panels;
    }
  }
  if (advance_to(whole_panels)) MultiplyStripOfWidth<T, kRows>(block.panel_width / kLanes<T>, block, strip);
  strip.first_panel = whole_panels;
  if (advance_to(whole_panels + 1)) {
    MultiplyStripOfWidth<T, kRows>(CeilDiv(strip.last_column - strip.first_column, kLanes<T>), block, strip);
  }
  return kRows;
}

// How many strips, at the end of a block, fetch the next block's panels. The inner loop has time for only one
// prefetch, so the others can fetch left rows.
int64_t StripsThatFetchPanels(const ProductBlock& block) {
  // Fewer would ask for lines faster than memory delivers them.
  constexpr int64_t kLeast = 4;
  const int64_t strips = CeilDiv(block.rows, kTileRows);
  return block.next_left == 0 ? strips : block.next_right == 0 ? 0 : std::min(strips, kLeast);
}

template <typename T>
void Multiply(const ProductBlock& block) {
  const int64_t strips = StripsThatFetchPanels(block);
  const int64_t whole_panels = block.columns / block.panel_width;
  const int64_t fetch_step =
      strips == 0 ? 0 : std::min(kCacheLine, CeilDiv(block.panel_width * sizeof(T), strips));
  const int64_t fetch_share = fetch_step * block.segment_count * block.segment_length;
  int64_t fetch_start = block.next_right * static_cast<int64_t>(sizeof(T));
  for (int64_t row = 0; row < block.rows;) {
    // The last rows are shared evenly, because tiles of 4 or 5 rows run at full speed and those of 1 do not.
    int64_t rows = block.rows - row;
    if (kTuned<T> && rows > kTileRows && rows < 4 * kTileRows && rows % kTileRows != 0)
      rows = rows <= 8 ? 4 : 5;
    Strip strip = {row, 0, 0, 0, fetch_start, fetch_step, block.rows - row > strips * kTileRows};
    if (!strip.fetches_left) fetch_start += fetch_share;
    row += MultiplyRows<T>(rows, block, whole_panels, strip);
  }
}

template <typename T>
void MultiplyNarrow(const ProductBlock& first, const MatrixSteps& steps, int64_t count) {
  constexpr int kRows = 4;
  const ProductBlock block = first;  // A copy, which the stores cannot be feared to change.
  const PartVector<T> access = {block.columns};
  for (int64_t row = 0; row < block.rows; row += kRows) {
    const int64_t rows = std::min<int64_t>(kRows, block.rows - row);
    int64_t left_rows[kRows];
    MILLRACE_UNROLL for (int r = 0; r < kRows; ++r) left_rows[r] = block.left_rows[row + (r < rows ? r : 0)];
    for (int64_t matrix = 0; matrix < count; ++matrix) {
      const T* left = static_cast<const T*>(block.left) + matrix * steps.left;
      const T* right = static_cast<const T*>(block.right) + matrix * steps.right;
      Vector<T> sums[kRows][1];
      ClearTile<T>(sums);
      for (int64_t k = 0; k < block.segment_length; ++k) {
        const Vector<T> weights = access.Load(right + k * block.right_step);
        MILLRACE_UNROLL for (int r = 0; r < kRows; ++r) {
          sums[r][0] =
              MultiplyAdd(hn::Set(Tag<T>(), left[left_rows[r] + k * block.left_step]), weights, sums[r][0]);
        }
      }
      Destination to = block.to;
      to.out = static_cast<T*>(to.out) + matrix * steps.out;
      if (to.addend != nullptr) to.addend = static_cast<const T*>(to.addend) + matrix * steps.out;
      StoreTile<T>(sums, to, block.out_rows + row, 0, access, rows);
    }
  }
}

template <typename T, int kRows, int kColumns>
void DotTile(const ProductBlock& block, int64_t row, int64_t column) {
  const Tag<T> d;
  const T* left[kRows];
  MILLRACE_UNROLL for (int r = 0; r < kRows; ++r) {
    left[r] = static_cast<const T*>(block.left) + block.left_rows[row + r];
  }
  Vector<T> sums[kRows][kColumns];
  ClearTile<T>(sums);
  const T* right = static_cast<const T*>(block.right) + column * block.panel_stride;
  const auto add = [&](int64_t at, int64_t k, auto keep) HWY_ATTR {
    Vector<T> weights[kColumns];
    MILLRACE_UNROLL for (int c = 0; c < kColumns; ++c) {
      weights[c] = keep(hn::LoadU(d, right + c * block.panel_stride + k));
    }
    MILLRACE_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vector<T> values = keep(hn::LoadU(d, left[r] + at));
      MILLRACE_UNROLL for (int c = 0; c < kColumns; ++c) sums[r][c] =
          MultiplyAdd(values, weights[c], sums[r][c]);
    }
  };
  // A segment ends with a vector that overlaps the one before it, with the repeated lanes zeroed.
  const int64_t last = block.segment_length - kLanes<T>;
  const int64_t tail = block.segment_length % kLanes<T>;
  const auto repeated = hn::FirstN(d, kLanes<T> - tail);
  for (int64_t segment = 0; segment < block.segment_count; ++segment, right += block.segment_length) {
    const int64_t at = block.segments[segment];
    for (int64_t k = 0; k <= last; k += kLanes<T>) add(at + k, k, [](Vector<T> v) HWY_ATTR { return v; });
    if (tail != 0)
      add(at + last, last, [&](Vector<T> v) HWY_ATTR { return hn::IfThenZeroElse(repeated, v); });
  }
  // Each total is gathered into its column's lane.
  static_assert(kColumns <= kLanes<T>);
  Vector<T> totals[kRows][1];
  MILLRACE_UNROLL for (int r = 0; r < kRows; ++r) {
    totals[r][0] = hn::SumOfLanes(d, sums[r][kColumns - 1]);
    MILLRACE_UNROLL for (int c = kColumns - 2; c >= 0; --c) {
      totals[r][0] = hn::IfThenElse(hn::FirstN(d, c + 1), hn::SumOfLanes(d, sums[r][c]), totals[r][0]);
    }
  }
  StoreTile<T>(totals, block.to, block.out_rows + row, column, PartVector<T>{kColumns});
}

// Does kColumns columns at a time, from `column` on, and leaves the rest to narrower tiles.
template <typename T, int kColumns>
HWY_INLINE void DotColumns(const ProductBlock& block, int64_t column) {
  constexpr int kRows = kColumns == 1 ? 8 : kColumns == 4 && kRegisters == 16 ? 2 : 4;
  const int64_t last = column + (block.columns - column) / kColumns * kColumns;
  for (int64_t row = 0; row < block.rows && column < last;) {
    const bool whole = row + kRows <= block.rows;
    for (int64_t c = column; c < last; c += kColumns) {
      whole ? DotTile<T, kRows, kColumns>(block, row, c) : DotTile<T, 1, kColumns>(block, row, c);
    }
    row += whole ? kRows : 1;
  }
  if constexpr (kColumns > 1) DotColumns<T, kColumns - 1>(block, last);
}

template <typename T>
void Dot(const ProductBlock& block) {
  DotColumns<T, std::min<int64_t>(kTuned<T> ? 4 : 2, kLanes<T> - 1)>(block, 0);
}

template <typename T>
constexpr ProductKernels KernelsOf() {
  ProductKernels kernels = {kLanes<T>, kTileVectors, Multiply<T>, nullptr, Pack<T>};
  if constexpr (kLanes<T> >= 4) {
    kernels.dot = Dot<T>;
    kernels.multiply_narrow = MultiplyNarrow<T>;
  }
  return kernels;
}

template <typename T>
constexpr ProductKernels ComplexKernelsOf() {
  using Complex = ComplexKernels<T>;
  constexpr int64_t kNumbers = Complex::Lanes(KernelsOf<T>());
  return {kNumbers, kTileVectors * kLanes<T> / 2 / kNumbers,
          [](const ProductBlock& block) { Complex::Multiply(block, KernelsOf<T>()); }, Complex::Dot,
          [](const PanelCopy& copy) { Complex::Pack(copy, KernelsOf<T>()); }};
}

}  // namespace

const ProductKernels& ChooseProductKernels(DType dtype) {
  static constexpr ProductKernels kFloats[] = {KernelsOf<float>(), KernelsOf<double>()};
  // The sign makes no difference to the bits.
  static constexpr ProductKernels kIntegers[] = {KernelsOf<uint32_t>(), KernelsOf<uint64_t>()};
  static constexpr ProductKernels kComplex[] = {ComplexKernelsOf<float>(), ComplexKernelsOf<double>()};
  if (IsComplex(dtype)) return kComplex[dtype == DType::kC128 ? 1 : 0];
  return (IsFloat(dtype) ? kFloats : kIntegers)[ElementSize(dtype) == 8 ? 1 : 0];
}

}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

const ProductKernels* HalfWidthProductKernels(DType dtype) {
  const decltype(&HWY_STATIC_DISPATCH(ChooseProductKernels)) avx2 = HWY_CHOOSE_AVX2(ChooseProductKernels);
  return CurrentTarget() == Target::kAvx512 ? &avx2(dtype) : nullptr;
}

const ProductKernels& ProductKernelsFor(DType dtype) {
  return MILLRACE_FOR_TARGET(ChooseProductKernels)(dtype);
}

}  // namespace millrace::cpu
#endif

#include "cpu/target.h"
#include "cpu/vector/steps.h"
#include "ir/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/vector/vector_rows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/vector/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_SCALAR

StepFunction FindRowReduction(Opcode, DType) { return nullptr; }

#else

template <Opcode kOp, class D, class V, typename T = hn::TFromD<D>>
HWY_INLINE T ReduceLanes(D d, V lanes) {
  constexpr bool kByHand = kOp == kMultiply || sizeof(T) < 4;  // Highway has nothing for these.
  if constexpr (kByHand && sizeof(V) > 16) {
    const hn::Half<D> half;
    return ReduceLanes<kOp>(half,
                            Arithmetic<kOp>::Of(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes)));
  } else if constexpr (kByHand) {
    T values[hn::MaxLanes(D())];
    hn::StoreU(lanes, d, values);
    T total = values[0];
    for (size_t i = 1; i < hn::Lanes(d); ++i) total = ir::ApplyBinary<kOp>(total, values[i]);
    return total;
  } else if constexpr (kOp == kAdd) {
    return hn::GetLane(hn::SumOfLanes(d, lanes));
  } else {
    if constexpr (std::is_floating_point_v<T>) {
      if (!hn::AllFalse(d, hn::IsNaN(lanes))) return NAN;
    }
    return hn::GetLane(kOp == kMaximum ? hn::MaxOfLanes(d, lanes) : hn::MinOfLanes(d, lanes));
  }
}

// A row of this many bytes is likely part of an array that streams from memory. The processor's own
// prefetcher stops at the end of each page.
constexpr int64_t kStreamingRow = 4096;

// Reduces a row of at least one vector to one vector.
template <class Join, bool kStreams = false, class D, typename T>
HWY_INLINE hn::Vec<D> ReduceRow(D d, const T* row, int64_t length) {
  const int64_t lanes = hn::Lanes(d);
  auto total = hn::LoadU(d, row);
  int64_t i = lanes;
  // Each step joins four vectors among themselves first, which hides the latency and shortens the chain of
  // roundings.
  for (; i + 4 * lanes <= length; i += 4 * lanes) {
    for (size_t ahead = 0; kStreams && ahead < 4 * sizeof(total); ahead += 64)
      __builtin_prefetch(
          reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(row + i) + kStreamingRow + ahead));
    total = Join::Of(
        total, Join::Of(Join::Of(hn::LoadU(d, row + i), hn::LoadU(d, row + i + lanes)),
                        Join::Of(hn::LoadU(d, row + i + 2 * lanes), hn::LoadU(d, row + i + 3 * lanes))));
  }
  for (; i + lanes <= length; i += lanes) total = Join::Of(total, hn::LoadU(d, row + i));
  if (i < length) {
    const auto overlap = hn::FirstN(d, i + lanes - length);
    total = hn::IfThenElse(overlap, total, Join::Of(total, hn::LoadU(d, row + length - lanes)));
  }
  return total;
}

// With the widest vector that fits in a row; false if none of 4 lanes does.
template <Opcode kOp, class D, typename T>
HWY_INLINE bool ReduceEachRow(D d, T* results, const T* row, int64_t rows, int64_t length) {
  if (length >= hn::Lanes(d)) {
    for (int64_t i = 0; i < rows; ++i, row += length)
      results[i] = ReduceLanes<kOp>(d, ReduceRow<Arithmetic<kOp>>(d, row, length));
    return true;
  }
  if constexpr (hn::MaxLanes(D()) > 4) return ReduceEachRow<kOp>(hn::Half<D>(), results, row, rows, length);
  return false;
}

// Rows of a few elements, such as coordinates, with one row in each lane. Returns how many it did.
template <Opcode kOp, typename T>
HWY_INLINE int64_t ReduceTinyRows(T* results, const T* row, int64_t rows, int64_t length) {
  using Join = Arithmetic<kOp>;
  const hn::ScalableTag<T> d;
  const int64_t lanes = hn::Lanes(d);
  hn::Vec<decltype(d)> a, b, c, e;
  int64_t i = 0;
  for (; i + lanes <= rows; i += lanes, row += lanes * length) {
    if (length == 2) {
      hn::LoadInterleaved2(d, row, a, b);
      hn::StoreU(Join::Of(a, b), d, results + i);
    } else if (length == 3) {
      hn::LoadInterleaved3(d, row, a, b, c);
      hn::StoreU(Join::Of(Join::Of(a, b), c), d, results + i);
    } else {
      hn::LoadInterleaved4(d, row, a, b, c, e);
      hn::StoreU(Join::Of(Join::Of(Join::Of(a, b), c), e), d, results + i);
    }
  }
  return i;
}

template <typename T, Opcode kOp>
void ReduceRows(void* out, const void* a, const void*, const void*, int64_t rows, int64_t length) {
  const T* row = static_cast<const T*>(a);
  T* results = static_cast<T*>(out);
  const bool is_tiny = length >= 2 && length <= 4;
  const hn::CappedTag<T, kBlock> d;
  if (sizeof(T) >= 4 && length * sizeof(T) >= kStreamingRow) {
    for (int64_t i = 0; i < rows; ++i, row += length)
      results[i] = ReduceLanes<kOp>(d, ReduceRow<Arithmetic<kOp>, true>(d, row, length));
    return;
  }
  if (!is_tiny && ReduceEachRow<kOp>(d, results, row, rows, length)) return;
  int64_t i = 0;
  if constexpr (std::is_floating_point_v<T>)
    i = is_tiny ? ReduceTinyRows<kOp>(results, row, rows, length) : 0;
  for (row += i * length; i < rows; ++i, row += length) {
    T total = row[0];
    for (int64_t j = 1; j < length; ++j) total = ir::ApplyBinary<kOp>(total, row[j]);
    results[i] = total;
  }
}

// As a row of parts, in which the real ones keep to the even lanes.
template <typename T>
void SumComplexRows(void* out, const void* a, const void*, const void*, int64_t rows, int64_t length) {
  const hn::ScalableTag<T> d;
  const T* row = static_cast<const T*>(a);
  T* result = static_cast<T*>(out);
  for (int64_t i = 0; i < rows; ++i, row += 2 * length, result += 2) {
    T parts[hn::MaxLanes(d)];
    const int64_t count = std::min<int64_t>(2 * length, hn::Lanes(d));
    const T* terms = count < 2 * length ? parts : row;
    if (count < 2 * length) hn::StoreU(ReduceRow<Arithmetic<kAdd>>(d, row, 2 * length), d, parts);
    T re = terms[0];
    T im = terms[1];
    for (int64_t j = 2; j < count; j += 2) re += terms[j], im += terms[j + 1];
    result[0] = re;
    result[1] = im;
  }
}

void MultiplyComplexRows(void* out, const void* a, const void*, const void*, int64_t rows, int64_t length) {
  const hn::ScalableTag<uint64_t> d;
  const int64_t count = std::min<int64_t>(length, hn::Lanes(d));
  const auto* row = static_cast<const Complex64*>(a);
  for (int64_t i = 0; i < rows; ++i, row += length) {
    Complex64 parts[hn::MaxLanes(d)];
    const Complex64* terms = count < length ? parts : row;
    if (count < length) {
      const auto lanes = ReduceRow<OfComplex<kMultiply>>(d, reinterpret_cast<const uint64_t*>(row), length);
      hn::StoreU(hn::BitCast(hn::ScalableTag<float>(), lanes), hn::ScalableTag<float>(),
                 reinterpret_cast<float*>(parts));
    }
    Complex64 total = terms[0];
    for (int64_t j = 1; j < count; ++j) total = ir::ApplyBinary<kMultiply>(total, terms[j]);
    static_cast<Complex64*>(out)[i] = total;
  }
}

template <typename T, Opcode kOp>
struct RowKernel {
  static constexpr StepFunction kFunction = ReduceRows<T, kOp>;
};

StepFunction FindRowReduction(Opcode opcode, DType dtype) {
  switch (dtype) {
    case DType::kC64: return opcode == kAdd ? SumComplexRows<float> : MultiplyComplexRows;
    case DType::kC128: return opcode == kAdd ? SumComplexRows<double> : nullptr;
    default: return FindReduction<RowKernel>(opcode, dtype);
  }
}

#endif

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

StepFunction RowReduction(ir::Combiner combiner, DType dtype) {
  const StepFunction step = MILLRACE_FOR_TARGET(FindRowReduction)(OpcodeOf(combiner), dtype);
  return step != nullptr ? step : ScalarRowReduction(combiner, dtype);
}

}  // namespace millrace::cpu
#endif

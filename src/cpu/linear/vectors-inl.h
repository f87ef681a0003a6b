// What the vector kernels of this folder share. Included once for each target, after <hwy/highway.h>.

#if defined(MILLRACE_CPU_LINEAR_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef MILLRACE_CPU_LINEAR_VECTORS_INL_H_
#undef MILLRACE_CPU_LINEAR_VECTORS_INL_H_
#else
#define MILLRACE_CPU_LINEAR_VECTORS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <type_traits>

#include "cpu/linear/product_kernels.h"

// Arrays of vectors stay in registers only if every loop over them is unrolled.
#undef MILLRACE_UNROLL
#define MILLRACE_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using Tag = hn::ScalableTag<T>;
template <typename T>
using Vector = hn::Vec<Tag<T>>;
template <typename T>
constexpr int64_t kLanes = HWY_LANES(T);

constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 32 : 16;

// Whether T is worth a kernel for each special case here; the rest trade some speed for size.
template <typename T>
constexpr bool kTuned = std::is_same_v<T, float>&& HWY_NATIVE_FMA;

template <typename V>
HWY_INLINE V MultiplyAdd(V a, V b, V sum) {
  if constexpr (std::is_floating_point_v<hn::TFromV<V>>) {
    return hn::MulAdd(a, b, sum);
  } else {
    return hn::Add(hn::Mul(a, b), sum);
  }
}

// Reads only the first `count` lanes, and makes the others zero.
template <typename T>
HWY_INLINE Vector<T> LoadFirst(const T* from, int64_t count) {
  const Tag<T> d;
#if HWY_TARGET == HWY_AVX3
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
#elif HWY_TARGET == HWY_AVX2
  // Highway's masked load reads every lane on this target.
  const Tag<int32_t> words;
  const auto mask = hn::VecFromMask(words, hn::FirstN(words, count * sizeof(T) / sizeof(int32_t)));
  return hn::BitCast(d, Vector<int32_t>{_mm256_maskload_epi32(reinterpret_cast<const int*>(from), mask.raw)});
#else
  T lanes[kLanes<T>];
  for (int64_t i = 0; i < kLanes<T>; ++i) lanes[i] = i < count ? from[i] : T();
  return hn::LoadU(d, lanes);
#endif
}

// Writes only the first `count` lanes, which are fewer than all.
template <typename D>
HWY_INLINE void StoreFirst([[maybe_unused]] hn::Vec<D> value, [[maybe_unused]] D d,
                           [[maybe_unused]] hn::TFromD<D>* to, [[maybe_unused]] int64_t count) {
#if HWY_TARGET == HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(d, count), d, to);
#elif HWY_TARGET != HWY_SCALAR
  // By halves, since AVX2's masked store takes some 40 micro-ops on Zen.
  if constexpr (constexpr int64_t kHalf = hn::MaxLanes(D()) / 2; kHalf > 0) {
    const hn::Half<D> half;
    const bool has_lower = count >= kHalf;
    if (has_lower) hn::StoreU(hn::LowerHalf(half, value), half, to);
    const int64_t done = has_lower ? kHalf : 0;
    StoreFirst(has_lower ? hn::UpperHalf(half, value) : hn::LowerHalf(half, value), half, to + done,
               count - done);
  }
#endif
}

// Access to whole vectors, or to the part of one that is left at the end of a row. Kernels take either.
template <typename T>
struct WholeVector {
  HWY_INLINE Vector<T> Load(const T* from) const { return hn::LoadU(Tag<T>(), from); }
  HWY_INLINE void Store(Vector<T> value, T* to) const { hn::StoreU(value, Tag<T>(), to); }
};
template <typename T>
struct PartVector {
  HWY_INLINE Vector<T> Load(const T* from) const { return LoadFirst(from, count); }
  HWY_INLINE void Store(Vector<T> value, T* to) const { StoreFirst(value, Tag<T>(), to, count); }
  int64_t count;
};

// Hides where a value came from. Otherwise the compiler hoists each address that it can derive out of the
// loops, and then has to keep them on the stack.
template <typename Word>
HWY_INLINE void KeepInRegister(Word& word) {
  asm volatile("" : "+r"(word));
}

// NaN stays NaN.
template <bool kFromBelow, typename V>
HWY_INLINE V Limited(V value, V limit) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  // These instructions give their second operand if either is NaN.
  return kFromBelow ? hn::Max(limit, value) : hn::Min(limit, value);
#else
  return hn::IfThenElse(kFromBelow ? hn::Lt(value, limit) : hn::Gt(value, limit), limit, value);
#endif
}

template <bool kFromBelow, typename T, size_t kRows, size_t kVectors>
HWY_INLINE void LimitTile(Vector<T> (&sums)[kRows][kVectors], double limit) {
  const Vector<T> limits = hn::Set(Tag<T>(), static_cast<T>(limit));
  MILLRACE_UNROLL for (size_t i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = Limited<kFromBelow>(sums[i / kVectors][i % kVectors], limits);
  }
}

template <typename T, size_t kRows, size_t kVectors, typename Access>
HWY_INLINE void AddBias(Vector<T> (&sums)[kRows][kVectors], const T* biases, Access access) {
  MILLRACE_UNROLL for (size_t v = 0; v < kVectors; ++v) {
    const Vector<T> bias = access.Load(biases + v * kLanes<T>);
    MILLRACE_UNROLL for (size_t r = 0; r < kRows; ++r) sums[r][v] = hn::Add(sums[r][v], bias);
  }
}

// Finishes and stores the first `row_count` rows of a tile of sums. Row r starts at `out + rows[r] + column`.
template <typename T, size_t kRows, size_t kVectors, typename Access>
HWY_INLINE void StoreTile(Vector<T> (&sums)[kRows][kVectors], const Destination& to, const int64_t* rows,
                          int64_t column, Access access, size_t row_count = kRows) {
  if (to.bias != nullptr) AddBias<T>(sums, static_cast<const T*>(to.bias) + column, access);
  if (to.addend != nullptr) {
    const T* addend = static_cast<const T*>(to.addend) + column;
    KeepInRegister(addend);
    MILLRACE_UNROLL for (size_t r = 0; r < kRows; ++r) {
      if (r >= row_count) break;
      MILLRACE_UNROLL for (size_t v = 0; v < kVectors; ++v) {
        sums[r][v] = hn::Add(sums[r][v], access.Load(addend + rows[r] + v * kLanes<T>));
      }
    }
  }
  if (to.last_bias != nullptr) AddBias<T>(sums, static_cast<const T*>(to.last_bias) + column, access);
  if constexpr (std::is_floating_point_v<T>) {
    if (to.has_min) LimitTile<true, T>(sums, to.min);
    if (to.has_max) LimitTile<false, T>(sums, to.max);
  }
  T* out = static_cast<T*>(to.out) + column;
  KeepInRegister(out);
  MILLRACE_UNROLL for (size_t r = 0; r < kRows; ++r) {
    if (r >= row_count) break;
    T* const row = out + rows[r];
    MILLRACE_UNROLL for (size_t v = 0; v < kVectors; ++v) access.Store(sums[r][v], row + v * kLanes<T>);
  }
}

template <typename T, size_t kRows, size_t kVectors>
HWY_INLINE void ClearTile(Vector<T> (&sums)[kRows][kVectors]) {
  MILLRACE_UNROLL for (size_t i = 0; i < kRows * kVectors; ++i) {
    sums[i / kVectors][i % kVectors] = hn::Zero(Tag<T>());
  }
}

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

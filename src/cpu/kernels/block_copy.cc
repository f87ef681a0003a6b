#include "cpu/kernels/block_copy.h"

#include <cstring>
#include <utility>

#include "cpu/target.h"
#include "cpu/vector/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/block_copy.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/squares-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

// Elements are reached as bytes, since a merged run of small ones is not aligned as the whole would be.
template <int64_t kSize>
HWY_INLINE void CopyOneByOne(std::byte* to, const std::byte* from, Block block) {
  // A short inner loop would cost more than its copies.
  if (block.columns < 8 && block.rows > block.columns) {
    block = {block.columns, block.rows, block.from_column, block.from_row, block.to_column, block.to_row};
  }
  for (int64_t i = 0; i < block.rows; ++i, to += block.to_row * kSize, from += block.from_row * kSize) {
    std::byte* out = to;
    const std::byte* in = from;
#pragma GCC unroll 4
    for (int64_t j = 0; j < block.columns;
         ++j, out += block.to_column * kSize, in += block.from_column * kSize) {
      std::memcpy(out, in, kSize);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

template <class D, typename T = hn::TFromD<D>>
HWY_INLINE auto Load(D d, const std::byte* from, int64_t index) {
  return hn::BitCast(d, hn::LoadU(hn::Repartition<uint8_t, D>(),
                                  reinterpret_cast<const uint8_t*>(from + index * int64_t{sizeof(T)})));
}

template <class D, typename T = hn::TFromD<D>>
HWY_INLINE void Store(hn::Vec<D> value, D, std::byte* to, int64_t index) {
  const hn::Repartition<uint8_t, D> bytes;
  hn::StoreU(hn::BitCast(bytes, value), bytes, reinterpret_cast<uint8_t*>(to + index * int64_t{sizeof(T)}));
}

// For rows of at least one vector. The last vector of a row overlaps the one before it.
template <int kColumnStride, class D>
HWY_INLINE void CopyVectors(D d, std::byte* to, const std::byte* from, const Block block) {
  using T = hn::TFromD<D>;
  const int64_t lanes = hn::Lanes(d);
  const int64_t last = block.columns - lanes;
  constexpr int64_t kSize = sizeof(T);
  for (int64_t i = 0; i < block.rows; ++i, to += block.to_row * kSize, from += block.from_row * kSize) {
    if constexpr (kColumnStride == 0) {
      T value;
      std::memcpy(&value, from, sizeof(T));
      for (int64_t j = 0; j < last; j += lanes) Store(hn::Set(d, value), d, to, j);
      Store(hn::Set(d, value), d, to, last);
    } else if constexpr (kColumnStride == 1) {
#pragma GCC unroll 2
      for (int64_t j = 0; j < last; j += lanes) Store(Load(d, from, j), d, to, j);
      Store(Load(d, from, last), d, to, last);
    } else {
      for (int64_t j = 0; j < last; j += lanes) Store(hn::Reverse(d, Load(d, from, 1 - lanes - j)), d, to, j);
      Store(hn::Reverse(d, Load(d, from, 1 - lanes - last)), d, to, last);
    }
  }
}

// With the widest vector that fits in a row; false if none does.
template <int kColumnStride, typename T, class D = hn::ScalableTag<T>>
HWY_INLINE bool CopyRows(std::byte* to, const std::byte* from, const Block& block) {
  if (block.columns >= hn::Lanes(D())) {
    CopyVectors<kColumnStride>(D(), to, from, block);
    return true;
  }
  if constexpr (hn::MaxLanes(D()) * sizeof(T) > 16)
    return CopyRows<kColumnStride, T, hn::Half<D>>(to, from, block);
  return false;
}

// In squares of 16 bytes a side. The edges overlap.
template <typename T>
HWY_INLINE bool Transpose(std::byte* to, const std::byte* from, const Block block) {
  const hn::Full128<T> d;
  constexpr int kSide = kSquareSide<T>;
  if (block.rows < kSide || block.columns < kSide) return false;
  for (int64_t row = 0; row < block.rows; row += kSide) {
    const int64_t i = std::min(row, block.rows - kSide);
    for (int64_t column = 0; column < block.columns; column += kSide) {
      const int64_t j = std::min(column, block.columns - kSide);
      hn::Vec<decltype(d)> lines[kSide];
#pragma GCC unroll 16
      for (int k = 0; k < kSide; ++k) lines[k] = Load(d, from, (j + k) * block.from_column + i);
      TransposeSquares(d, lines);
#pragma GCC unroll 16
      for (int k = 0; k < kSide; ++k) Store(lines[k], d, to, (i + k) * block.to_row + j);
    }
  }
  return true;
}

// Two or three planes to pixels, and back: the transposes that are too narrow for a square.
template <typename T>
HWY_INLINE bool Interleave(T* to, const T* from, const Block block) {
  const hn::ScalableTag<T> d;
  const int64_t lanes = hn::Lanes(d);
  const auto is_few = [](int64_t count) HWY_ATTR { return count == 2 || count == 3; };
  if (is_few(block.columns) && block.to_row == block.columns && block.rows >= lanes) {
    for (int64_t row = 0; row < block.rows; row += lanes) {
      const int64_t i = std::min(row, block.rows - lanes);
      const auto a = hn::LoadU(d, from + i);
      const auto b = hn::LoadU(d, from + block.from_column + i);
      if (block.columns == 2) hn::StoreInterleaved2(a, b, d, to + 2 * i);
      if (block.columns == 3)
        hn::StoreInterleaved3(a, b, hn::LoadU(d, from + 2 * block.from_column + i), d, to + 3 * i);
    }
    return true;
  }
  if (!is_few(block.rows) || block.from_column != block.rows || block.columns < lanes) return false;
  for (int64_t column = 0; column < block.columns; column += lanes) {
    const int64_t j = std::min(column, block.columns - lanes);
    hn::Vec<decltype(d)> a, b, c;
    if (block.rows == 2) {
      hn::LoadInterleaved2(d, from + 2 * j, a, b);
    } else {
      hn::LoadInterleaved3(d, from + 3 * j, a, b, c);
      hn::StoreU(c, d, to + 2 * block.to_row + j);
    }
    hn::StoreU(a, d, to + j);
    hn::StoreU(b, d, to + block.to_row + j);
  }
  return true;
}

template <int64_t kSize>
HWY_INLINE bool CopyWithVectors(std::byte* to, const std::byte* from, const Block& block) {
  if (block.from_column == 1) {
    return CopyRows<1, uint8_t>(
        to, from, {block.rows, block.columns * kSize, block.from_row * kSize, 1, block.to_row * kSize});
  }
  if constexpr (kSize == 1 || kSize == 2 || kSize == 4 || kSize == 8) {
    using T = hwy::UnsignedFromSize<kSize>;
    if constexpr (kSize == 4) {
      if (block.from_row == 1 &&
          Interleave(reinterpret_cast<T*>(to), reinterpret_cast<const T*>(from), block))
        return true;
    }
    if (block.from_column == 0) return CopyRows<0, T>(to, from, block);
    if constexpr (kSize >= 4) {
      if (block.from_column == -1) return CopyRows<-1, T>(to, from, block);
    }
    if (block.from_row == 1) return Transpose<T>(to, from, block);
  }
  return false;
}

#endif

template <int64_t kSize>
void CopyBlock(std::byte* to, const std::byte* from, const Block& block) {
  // From about here on the C library's copy has repaid its start.
  constexpr size_t kLongRun = 4096;
  const size_t row_bytes = block.columns * kSize;
  if (block.to_column == 1 && block.from_column == 1 && row_bytes >= kLongRun) {
    for (int64_t i = 0; i < block.rows; ++i) {
      std::memcpy(to + i * block.to_row * kSize, from + i * block.from_row * kSize, row_bytes);
    }
    return;
  }
#if HWY_TARGET != HWY_SCALAR
  if (block.to_column == 1 && CopyWithVectors<kSize>(to, from, block)) return;
#endif
  // One short row over and over: each copy doubles what there is.
  const bool repeats = block.from_row == 0 && block.to_column == 1 && block.to_row == block.columns;
  Block first = block;
  if (repeats) first.rows = std::min<int64_t>(block.rows, 8);
  CopyOneByOne<kSize>(to, from, first);
  for (int64_t done = first.rows; done < block.rows; done *= 2) {
    std::memcpy(to + done * row_bytes, to, std::min(done, block.rows - done) * row_bytes);
  }
}

struct CopyOfSize {
  template <typename T>
  BlockCopy operator()() const {
    return CopyBlock<sizeof(T)>;
  }
};

BlockCopy FindBlockCopy(size_t element_size) {
  switch (element_size) {
    case 3: return CopyBlock<3>;
    case 6: return CopyBlock<6>;
    case 12: return CopyBlock<12>;
    default: return DispatchSize(element_size, CopyOfSize());
  }
}

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

BlockCopy BlockCopyFor(size_t element_size) { return MILLRACE_FOR_TARGET(FindBlockCopy)(element_size); }

}  // namespace millrace::cpu
#endif

#include "cpu/kernels/top_k.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/buffer.h"
#include "cpu/plan/frame.h"

namespace millrace::cpu {
namespace {

// Elements of every dtype are ranked by one code, through keys that are ordered as they are.
struct Candidate {
  int64_t key;
  int32_t index;

  bool operator<(const Candidate& other) const {
    return key != other.key ? key > other.key : index < other.index;
  }
};

template <typename T>
int64_t KeyOf(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    using Word = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
    const int64_t magnitude = std::bit_cast<Word>(x) & std::numeric_limits<Word>::max();
    // At the top of the key, so that the rest of it is zeros whatever the sign.
    constexpr int kShift = 64 - 8 * sizeof(T);
    return (std::isnan(x) ? std::numeric_limits<Word>::max()
            : x == 0      ? 0
            : x < 0       ? -magnitude
                          : magnitude)
           << kShift;
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    return static_cast<int64_t>(x ^ uint64_t{1} << 63);
  } else {
    return x;
  }
}

// Candidates are gathered until there are this many, and then cut back to k.
int64_t Capacity(int64_t length, int64_t k) { return std::min(length, 2 * k + 16); }

// Returns the position of the worst that is kept.
int64_t KeepBest(Candidate* candidates, int64_t count, int64_t k) {
  std::nth_element(candidates, candidates + k - 1, candidates + count);
  return candidates[k - 1].index;
}

// Stable, a byte at a time from the lowest, leaving out the bytes in which all keys agree. Returns whichever
// of the two arrays holds the result.
Candidate* SortByKey(Candidate* from, Candidate* to, int64_t count) {
  uint64_t varying = 0;
  for (int64_t i = 0; i < count; ++i) varying |= from[i].key ^ from[0].key;
  for (int shift = 0; shift < 64; shift += 8) {
    if ((varying >> shift & 0xff) == 0) continue;
    const auto digit = [&](const Candidate& x) {
      return static_cast<uint64_t>(x.key ^ INT64_MAX) >> shift & 0xff;
    };
    uint32_t starts[256] = {};
    for (int64_t i = 0; i < count; ++i) ++starts[digit(from[i])];
    std::exclusive_scan(starts, starts + 256, starts, uint32_t{0});
    for (int64_t i = 0; i < count; ++i) to[starts[digit(from[i])]++] = from[i];
    std::swap(from, to);
  }
  return from;
}

// A radix sort overtakes comparisons at about this many elements.
constexpr int64_t kLeastRadixSort = 128;

// `is_whole_row` says that the candidates are still in order, and have as much room again after them.
void WriteBest(int32_t* out, Candidate* candidates, int64_t count, int64_t k, bool is_whole_row) {
  if (is_whole_row && k >= kLeastRadixSort) {
    candidates = SortByKey(candidates, candidates + count, count);
  } else {
    if (count > k) KeepBest(candidates, count, k);
    std::sort(candidates, candidates + k);
  }
  for (int64_t i = 0; i < k; ++i) out[i] = candidates[i].index;
}

constexpr int64_t kStride = 16;

// The first position from `i` on whose element is above `bar` or is NaN. Whole blocks are tested without a
// branch, in vectors of a size that every CPU has.
template <typename T>
int64_t NextAbove(const T* row, int64_t i, int64_t length, T bar) {
  using Vector [[gnu::vector_size(16)]] = T;
  for (; i + kStride <= length; i += kStride) {
    Vector block[kStride * sizeof(T) / sizeof(Vector)];
    std::memcpy(block, row + i, sizeof(block));
    auto below = block[0] <= bar;
#pragma GCC unroll 8
    for (const Vector& part : block) below &= part <= bar;
    const auto halves = std::bit_cast<std::array<uint64_t, 2>>(below);
    if ((halves[0] & halves[1]) != UINT64_MAX) break;
  }
  while (i < length && row[i] <= bar) ++i;
  return i;
}

// The first position of the largest element.
template <typename T>
int64_t FindLargest(const T* values, int64_t count) {
  int64_t best = 0;
  T bar = values[0];
  for (int64_t i = 1; i < count && !std::isnan(bar); ++i) {
    best = values[i] <= bar ? best : i;
    bar = values[i] <= bar ? bar : values[i];
  }
  return best;
}

// Vectors find the largest element of each span of a long row, and only the best span is searched.
constexpr int64_t kSpan = 64;

template <typename T>
void SelectOne(int32_t* out, const std::byte* bytes, int64_t length, int64_t /*k*/, std::byte* scratch,
               StepFunction maxima, const Workers& workers) {
  const T* row = reinterpret_cast<const T*>(bytes);
  int64_t first = 0;
  if (length > kSpan) {
    T* largest = reinterpret_cast<T*>(scratch);
    const int64_t whole = length / kSpan;
    ForPieces(workers, whole, kSpan / 4, [&](int64_t span, int64_t last, int) {
      maxima(largest + span, row + span * kSpan, nullptr, nullptr, last - span, kSpan);
    });
    if (length % kSpan != 0)
      maxima(largest + whole, row + whole * kSpan, nullptr, nullptr, 1, length % kSpan);
    first = FindLargest(largest, CeilDiv(length, kSpan)) * kSpan;
  }
  *out = static_cast<int32_t>(first + FindLargest(row + first, std::min(kSpan, length - first)));
}

template <typename T>
void Select(int32_t* out, const std::byte* bytes, int64_t length, int64_t k, std::byte* scratch,
            StepFunction /*maxima*/, const Workers& /*workers*/) {
  const T* row = reinterpret_cast<const T*>(bytes);
  auto* candidates = reinterpret_cast<Candidate*>(scratch);
  const int64_t capacity = Capacity(length, k);
  int64_t count = 0;
  for (; count < capacity; ++count) candidates[count] = {KeyOf(row[count]), static_cast<int32_t>(count)};
  for (int64_t i = capacity; i < length;) {
    const T bar = row[KeepBest(candidates, count, k)];
    for (count = k; count < capacity && (i = NextAbove(row, i, length, bar)) < length; ++i) {
      candidates[count++] = {KeyOf(row[i]), static_cast<int32_t>(i)};
    }
  }
  WriteBest(out, candidates, count, k, capacity == length);
}

}  // namespace

TopK::TopK(DType dtype, int64_t rows, int64_t length, int64_t k)
    : select_(
          Dispatch<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
              dtype, [&]<typename T>() { return k == 1 ? SelectOne<T> : Select<T>; })),
      maxima_(RowReduction(ir::Combiner::kMaximum, dtype)),
      rows_(rows),
      length_(length),
      k_(k),
      row_bytes_(length * ElementSize(dtype)),
      scratch_bytes_(RoundUp(
          k == 1 ? CeilDiv(length, kSpan) * ElementSize(dtype) : 2 * Capacity(length, k) * sizeof(Candidate),
          kBufferAlignment)) {}

void TopK::Run(std::byte* out, const std::byte* in, std::byte* scratch, const Workers& workers) const {
  ForPieces(workers, rows_, length_ / 2 + 64 * k_, [&](int64_t row, int64_t last, int worker) {
    for (; row < last; ++row) {
      select_(reinterpret_cast<int32_t*>(out) + row * k_, in + row * row_bytes_, length_, k_,
              scratch + worker * scratch_bytes_, maxima_, workers);
    }
  });
}

}  // namespace millrace::cpu

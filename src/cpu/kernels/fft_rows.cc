#include "cpu/kernels/fft_rows.h"

#include "cpu/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/kernels/fft_rows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/kernels/squares-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

// Moves numbers from rows to parts, or back with a factor.
template <typename T, bool kReads>
struct Mover {
  std::conditional_t<kReads, const T*, T*> rows;
  Split<T> z;
  int64_t points;
  int64_t batch;
  int64_t columns;
  T scale;

  // A few points of a single row, or one point of a few columns.
  template <class D>
  HWY_INLINE void MoveRun([[maybe_unused]] D d, int64_t point, int64_t row) const {
    const auto pairs = rows + 2 * (columns > 1 ? point * columns + row : row * points + point);
    const int64_t at = point * batch + row;
    // GCC 12 never finishes compiling NEON's interleaving of a single lane.
    if constexpr (kReads && hn::MaxLanes(D()) == 1) {
      z.re[at] = pairs[0];
      z.im[at] = pairs[1];
    } else if constexpr (hn::MaxLanes(D()) == 1) {
      pairs[0] = z.re[at] * scale;
      pairs[1] = z.im[at] * scale;
    } else if constexpr (kReads) {
      hn::Vec<D> re, im;
      hn::LoadInterleaved2(d, pairs, re, im);
      hn::StoreU(re, d, z.re + at);
      hn::StoreU(im, d, z.im + at);
    } else {
      hn::StoreInterleaved2(hn::LoadU(d, z.re + at) * hn::Set(d, scale),
                            hn::LoadU(d, z.im + at) * hn::Set(d, scale), d, pairs);
    }
  }

#if HWY_TARGET != HWY_SCALAR
  // 16 bytes of each of as many rows as D has lanes, which is one or two squares.
  template <class D>
  HWY_INLINE void MoveSquares(D d, int64_t point, int64_t row) const {
    constexpr int kSide = kSquareSide<T>;
    constexpr bool kIsDouble = hn::MaxLanes(D()) > kSide;
    const hn::Full128<T> block;
    const auto pairs = [&](int i) { return rows + 2 * ((row + i) * points + point); };
    const auto part = [&](int i) { return (i % 2 == 0 ? z.re : z.im) + (point + i / 2) * batch + row; };
    hn::Vec<D> lines[kSide];
#pragma GCC unroll 4
    for (int i = 0; i < kSide; ++i) {
      if constexpr (!kReads) {
        lines[i] = hn::LoadU(d, part(i)) * hn::Set(d, scale);
      } else if constexpr (kIsDouble) {
        lines[i] = hn::Combine(d, hn::LoadU(block, pairs(i + kSide)), hn::LoadU(block, pairs(i)));
      } else {
        lines[i] = hn::LoadU(d, pairs(i));
      }
    }
    TransposeSquares(d, lines);
#pragma GCC unroll 4
    for (int i = 0; i < kSide; ++i) {
      if constexpr (kReads) {
        hn::StoreU(lines[i], d, part(i));
      } else if constexpr (kIsDouble) {
        hn::StoreU(hn::LowerHalf(block, lines[i]), block, pairs(i));
        hn::StoreU(hn::UpperHalf(block, lines[i]), block, pairs(i + kSide));
      } else {
        hn::StoreU(lines[i], d, pairs(i));
      }
    }
  }

  // Returns the row that it reached.
  template <class D>
  HWY_INLINE int64_t MoveRows(D d, int64_t row, int64_t whole_points) const {
    for (const int64_t lanes = hn::Lanes(d); row + lanes <= batch; row += lanes) {
      for (int64_t point = 0; point < whole_points; point += kSquareSide<T> / 2) MoveSquares(d, point, row);
    }
    return row;
  }
#endif

  // Returns the column that it reached.
  template <class D>
  HWY_INLINE int64_t MoveColumns(D d, int64_t first) const {
    // The processor does not follow strides that leave the page.
    constexpr int64_t kAhead = 8;
    const int64_t lanes = hn::Lanes(d);
    const int64_t last = first + (batch - first) / lanes * lanes;
    for (int64_t point = 0; point < points && first < last; ++point) {
      for (int64_t column = first; column < last; column += lanes) {
        __builtin_prefetch(rows + 2 * (std::min(point + kAhead, points - 1) * columns + column), 0, 2);
        MoveRun(d, point, column);
      }
    }
    return last;
  }

  HWY_INLINE void Run() const {
    // What vectors have done.
    int64_t whole_rows = 0;
    int64_t whole_points = 0;
    if (columns > 1) {
      whole_rows = MoveColumns(hn::CappedTag<T, 4>(), MoveColumns(hn::CappedTag<T, 8>(), 0));
      whole_points = points;
    } else if (batch == 1) {
      const hn::ScalableTag<T> d;
      whole_rows = 1;
      for (const int64_t lanes = hn::Lanes(d); whole_points + lanes <= points; whole_points += lanes)
        MoveRun(d, whole_points, 0);
    } else {
#if HWY_TARGET != HWY_SCALAR
      whole_points = points - points % (kSquareSide<T> / 2);
      whole_rows = MoveRows(hn::CappedTag<T, 2 * kSquareSide<T>>(), 0, whole_points);
      whole_rows = MoveRows(hn::Full128<T>(), whole_rows, whole_points);
#endif
    }
    for (int64_t row = 0; row < batch; ++row) {
      for (int64_t point = row < whole_rows ? whole_points : 0; point < points; ++point)
        MoveRun(hn::CappedTag<T, 1>(), point, row);
    }
  }
};

template <typename T>
void Read(Split<T> z, const T* rows, int64_t points, int64_t batch, int64_t columns) {
  Mover<T, true>{rows, z, points, batch, columns, 1}.Run();
}

template <typename T>
void Write(T* rows, Split<T> z, int64_t points, int64_t batch, int64_t columns, T scale) {
  Mover<T, false>{rows, z, points, batch, columns, scale}.Run();
}

// Points k and points - k, from `row` on in whole vectors. Returns the row that it reached.
template <class D, typename T>
HWY_INLINE int64_t TwistPair(D d, Split<T> a, Split<T> b, T cosine, T sine, T scale, int64_t row,
                             int64_t batch) {
  const auto c = hn::Set(d, cosine), s = hn::Set(d, sine), factor = hn::Set(d, scale);
  for (const int64_t lanes = hn::Lanes(d); row + lanes <= batch; row += lanes) {
    const auto a_re = hn::LoadU(d, a.re + row), a_im = hn::LoadU(d, a.im + row);
    const auto b_re = hn::LoadU(d, b.re + row), b_im = hn::LoadU(d, b.im + row);
    const auto even_re = a_re + b_re, even_im = a_im - b_im;
    const auto odd_re = a_re - b_re, odd_im = a_im + b_im;
    const auto p = hn::MulSub(odd_im, c, odd_re * s), q = hn::MulAdd(odd_re, c, odd_im * s);
    hn::StoreU((even_re - p) * factor, d, a.re + row);
    hn::StoreU((even_im + q) * factor, d, a.im + row);
    hn::StoreU((even_re + p) * factor, d, b.re + row);
    hn::StoreU((q - even_im) * factor, d, b.im + row);
  }
  return row;
}

template <typename T>
void Twist(Split<T> z, Split<const T> roots, int64_t points, int64_t batch, bool inverts) {
  const T scale = inverts ? 1 : 0.5;
  for (int64_t k = 1; 2 * k <= points; ++k) {
    const Split<T> a = {z.re + k * batch, z.im + k * batch};
    const Split<T> b = {z.re + (points - k) * batch, z.im + (points - k) * batch};
    const T cosine = inverts ? roots.re[k] : -roots.re[k];
    int64_t row = TwistPair(hn::CappedTag<T, 8>(), a, b, cosine, roots.im[k], scale, 0, batch);
    row = TwistPair(hn::CappedTag<T, 4>(), a, b, cosine, roots.im[k], scale, row, batch);
    TwistPair(hn::CappedTag<T, 1>(), a, b, cosine, roots.im[k], scale, row, batch);
  }
}

template <typename T>
const FftRowKernels<T>& RowKernels() {
  static constexpr FftRowKernels<T> kKernels = {Read<T>, Write<T>, Twist<T>};
  return kKernels;
}

}  // namespace
}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

template <typename T>
const FftRowKernels<T>& FftRowKernelsFor() {
  return MILLRACE_FOR_TARGET(RowKernels<T>)();
}
template const FftRowKernels<float>& FftRowKernelsFor<float>();
template const FftRowKernels<double>& FftRowKernelsFor<double>();

}  // namespace millrace::cpu
#endif

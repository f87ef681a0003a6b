#include "cpu/linear/winograd_kernels.h"

#include <algorithm>

#include "cpu/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/linear/winograd_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/linear/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

using V = Vector<float>;

HWY_INLINE V Times(float factor, V value) { return hn::Mul(hn::Set(Tag<float>(), factor), value); }
HWY_INLINE V TimesPlus(float factor, V value, V sum) {
  return hn::MulAdd(hn::Set(Tag<float>(), factor), value, sum);
}

// The transforms along one axis.
template <int kTile>
struct Transforms;

// At the points 0, 1, -1 and infinity.
template <>
struct Transforms<2> {
  static HWY_INLINE void Weights(const V* g, V* out) {
    const V even = hn::Add(g[0], g[2]);
    out[0] = g[0];
    out[1] = Times(0.5F, hn::Add(even, g[1]));
    out[2] = Times(0.5F, hn::Sub(even, g[1]));
    out[3] = g[2];
  }
  static HWY_INLINE void Input(const V* d, V* out) {
    out[0] = hn::Sub(d[0], d[2]);
    out[1] = hn::Add(d[2], d[1]);
    out[2] = hn::Sub(d[2], d[1]);
    out[3] = hn::Sub(d[3], d[1]);
  }
  static HWY_INLINE void Output(const V* m, V* out) {
    out[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
    out[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
  }
};

// At 0, a, -a, b, -b and infinity. Points near 1 / sqrt(2) and sqrt(2) lose several times less to rounding
// than the usual 1 and 2, and these have exact powers.
template <>
struct Transforms<4> {
  static constexpr float kA = 0.625F, kAA = kA * kA;
  static constexpr float kB = 1.5F, kBB = kB * kB;

  static HWY_INLINE void WeightPair(const V* g, float point, float divisor, V* out) {
    const V even = TimesPlus(point * point, g[2], g[0]);
    out[0] = Times(1 / divisor, TimesPlus(point, g[1], even));
    out[1] = Times(1 / divisor, TimesPlus(-point, g[1], even));
  }
  static HWY_INLINE void Weights(const V* g, V* out) {
    out[0] = Times(1 / (kAA * kBB), g[0]);
    WeightPair(g, kA, 2 * kAA * (kAA - kBB), out + 1);
    WeightPair(g, kB, 2 * kBB * (kBB - kAA), out + 3);
    out[5] = g[2];
  }
  static HWY_INLINE void InputPair(const V* d, float point, float other_squared, V* out) {
    const V even = TimesPlus(-other_squared, d[2], d[4]);
    const V odd = TimesPlus(-other_squared, d[1], d[3]);
    out[0] = TimesPlus(point, odd, even);
    out[1] = TimesPlus(-point, odd, even);
  }
  static HWY_INLINE void Input(const V* d, V* out) {
    out[0] = TimesPlus(kAA * kBB, d[0], TimesPlus(-(kAA + kBB), d[2], d[4]));
    InputPair(d, kA, kBB, out + 1);
    InputPair(d, kB, kAA, out + 3);
    out[5] = TimesPlus(kAA * kBB, d[1], TimesPlus(-(kAA + kBB), d[3], d[5]));
  }
  static HWY_INLINE void Output(const V* m, V* out) {
    const V even_a = hn::Add(m[1], m[2]), odd_a = hn::Sub(m[1], m[2]);
    const V even_b = hn::Add(m[3], m[4]), odd_b = hn::Sub(m[3], m[4]);
    out[0] = hn::Add(m[0], hn::Add(even_a, even_b));
    out[1] = TimesPlus(kA, odd_a, Times(kB, odd_b));
    out[2] = TimesPlus(kAA, even_a, Times(kBB, even_b));
    out[3] = TimesPlus(kA * kAA, odd_a, TimesPlus(kB * kBB, odd_b, m[5]));
  }
};

// Applies a transform down the columns of a square of kIn x kIn, and then along the rows. The loops stay
// rolled: the square would not fit in registers anyway.
template <int kIn, int kOut, void (*kTransform)(const V*, V*), typename Load, typename StoreRow>
HWY_INLINE void TransformSquare(const Load& load, const StoreRow& store_row) {
  V half_done[kOut][kIn];
  for (int x = 0; x < kIn; ++x) {
    V column[kIn];
    V out[kOut];
    MILLRACE_UNROLL for (int y = 0; y < kIn; ++y) column[y] = load(y * kIn + x);
    kTransform(column, out);
    MILLRACE_UNROLL for (int y = 0; y < kOut; ++y) half_done[y][x] = out[y];
  }
  for (int y = 0; y < kOut; ++y) {
    V out[kOut];
    kTransform(half_done[y], out);
    store_row(y, out);
  }
}

// Stores rows that come in order.
template <int kSide>
HWY_INLINE void StorePoints(const V* row, float*& points, int64_t point_stride) {
  MILLRACE_UNROLL for (int x = 0; x < kSide; ++x, points += point_stride) {
    KeepInRegister(points);
    hn::Store(row[x], Tag<float>(), points);
  }
}

template <int kTile>
void TransformWeights(const float* taps, int64_t count, float* points, int64_t point_stride) {
  for (int64_t i = 0; i < count; i += kLanes<float>) {
    float* next = points + i;
    TransformSquare<3, kTile + 2, Transforms<kTile>::Weights>(
        [&](int tap) HWY_ATTR { return hn::Load(Tag<float>(), taps + tap * count + i); },
        [&](int, const V* row) HWY_ATTR { StorePoints<kTile + 2>(row, next, point_stride); });
  }
}

template <int kTile>
void TransformInput(const float* const* patch, int64_t channels, float* points, int64_t point_stride) {
  const auto transform = [&](int64_t c, auto access) HWY_ATTR {
    float* next = points + c;
    TransformSquare<kTile + 2, kTile + 2, Transforms<kTile>::Input>(
        [&](int pixel) HWY_ATTR { return access.Load(patch[pixel] + c); },
        [&](int, const V* row) HWY_ATTR { StorePoints<kTile + 2>(row, next, point_stride); });
  };
  int64_t c = 0;
  for (; c + kLanes<float> <= channels; c += kLanes<float>) transform(c, WholeVector<float>());
  if (c < channels) transform(c, PartVector<float>{channels - c});
}

template <int kTile>
int64_t TransformOutput(const float* points, int64_t point_stride, int64_t channels, const Destination& to,
                        const int64_t* offsets, int64_t rows, int64_t pixels) {
  const Tag<float> d;
  for (int64_t c = 0; c < channels; c += kLanes<float>) {
    const int64_t count = std::min(kLanes<float>, channels - c);
    V tile[kTile][kTile];
    V total = hn::Zero(d);
    TransformSquare<kTile + 2, kTile, Transforms<kTile>::Output>(
        [&](int point) HWY_ATTR { return hn::Load(d, points + point * point_stride + c); },
        [&](int y, const V* row) HWY_ATTR {
          MILLRACE_UNROLL for (int x = 0; x < kTile; ++x) tile[y][x] = row[x];
          MILLRACE_UNROLL for (int x = 0; x < kTile; x += 2) total =
              hn::Add(total, hn::Add(row[x], row[x + 1]));
        });
    if (!hn::AllFalse(d, hn::And(hn::FirstN(d, count), hn::IsNaN(hn::Sub(total, total))))) return c;
    for (int64_t y = 0; y < rows; ++y) {
      V sums[kTile][1];
      MILLRACE_UNROLL for (int x = 0; x < kTile; ++x) sums[x][0] = tile[y][x];
      if (count == kLanes<float>) [[likely]] {
        StoreTile<float>(sums, to, offsets + y * kTile, c, WholeVector<float>(), pixels);
      } else {
        StoreTile<float>(sums, to, offsets + y * kTile, c, PartVector<float>{count}, pixels);
      }
    }
  }
  return channels;
}

template <int kTile>
constexpr WinogradKernels kKernels = {TransformWeights<kTile>, TransformInput<kTile>, TransformOutput<kTile>};

}  // namespace

const WinogradKernels& ChooseWinograd(int64_t tile) { return tile == 2 ? kKernels<2> : kKernels<4>; }

}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

const WinogradKernels& WinogradKernelsFor(int64_t tile) { return MILLRACE_FOR_TARGET(ChooseWinograd)(tile); }

}  // namespace millrace::cpu
#endif

#include "cpu/linear/window_kernels.h"

#include "cpu/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/linear/window_kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/linear/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::cpu::HWY_NAMESPACE {
namespace {

// Eight sums keep two FMA units busy, and leave registers for a row of up to 7 weights.
constexpr int kPixels = 8;

// Adds one row of taps to the sums of kPixels neighbours. With a fixed window, each input is loaded once for
// all the taps that meet it. `inside` has a bit for each input that is not padding: the branches cost
// nothing, being the same for all channels.
template <typename T, int kWindow, int kStride, typename Access>
HWY_INLINE void AddFixedTaps(const T* input, int64_t at, int64_t channels, uint32_t inside, const T* weights,
                             Vector<T> (&sums)[kPixels][1], Access access) {
  Vector<T> taps[kWindow];
  MILLRACE_UNROLL for (int t = 0; t < kWindow; ++t) taps[t] = hn::Load(Tag<T>(), weights + t * kLanes<T>);
  MILLRACE_UNROLL for (int i = 0; i < (kPixels - 1) * kStride + kWindow; ++i, at += channels) {
    if ((inside >> i & 1) == 0) [[unlikely]]
      continue;
    const Vector<T> value = access.Load(input + at);
    MILLRACE_UNROLL for (int t = 0; t < kWindow; ++t) {
      const int pixel = (i - t) / kStride;
      if (i >= t && (i - t) % kStride == 0 && pixel < kPixels)
        sums[pixel][0] = hn::MulAdd(value, taps[t], sums[pixel][0]);
    }
  }
}

template <typename T, typename Access>
HWY_INLINE void AddAnyTaps(const T* input, int64_t start, int64_t channels, const WindowAxis& axis,
                           const T* weights, Vector<T> (&sums)[kPixels][1], Access access) {
  for (int64_t t = 0; t < axis.window; ++t, start += axis.window_dilation) {
    const Vector<T> tap = hn::Load(Tag<T>(), weights + t * kLanes<T>);
    int64_t source = start;
    MILLRACE_UNROLL for (int pixel = 0; pixel < kPixels; ++pixel, source += axis.stride) {
      if (static_cast<uint64_t>(source) >= static_cast<uint64_t>(axis.input)) [[unlikely]]
        continue;
      sums[pixel][0] = hn::MulAdd(access.Load(input + source * channels), tap, sums[pixel][0]);
    }
  }
}

// Up to kPixels pixels, in the channels of whole vectors or in those that remain. kWindow is 0 for any
// window.
template <typename T, int kWindow, int kStride, typename Access>
HWY_INLINE void DepthwiseTiles(const DepthwiseLine& line, Range pixels, Range some_channels, Access access) {
  const int64_t channels = line.channels;
  const int64_t row_size = line.axis.input * channels;
  const int64_t start = pixels.first * line.axis.stride - line.axis.pad_low;
  const auto bits_below = [](int64_t count) {
    return (uint32_t{1} << std::clamp<int64_t>(count, 0, 31)) - 1;
  };
  const uint32_t inside = bits_below(line.axis.input - start) & ~bits_below(-start);
  int64_t out_pixels[kPixels];
  for (int i = 0; i < kPixels; ++i) out_pixels[i] = (pixels.first + i) * line.out_step;

  const T* panel = static_cast<const T*>(line.weights) + some_channels.first / kLanes<T> * line.panel_stride;
  for (int64_t c = some_channels.first; c < some_channels.end(); c += kLanes<T>, panel += line.panel_stride) {
    Vector<T> sums[kPixels][1];
    ClearTile<T>(sums);
    for (const WindowRow& row : line.rows) {
      const T* input = static_cast<const T*>(line.input) + row.source * row_size + c;
      if constexpr (kWindow == 0) {
        AddAnyTaps(input, start, channels, line.axis, panel + row.tap * line.axis.window * kLanes<T>, sums,
                   access);
      } else {
        AddFixedTaps<T, kWindow, kStride>(input, start * channels, channels, inside,
                                          panel + row.tap * kWindow * kLanes<T>, sums, access);
      }
    }
    if (pixels.count == kPixels) {
      StoreTile<T>(sums, line.to, out_pixels, c, access);
    } else {
      StorePartOfTile<T>(sums, pixels.count, std::min(kLanes<T>, channels - c), line.to, out_pixels, c);
    }
  }
}

template <typename T, int kWindow, int kStride>
void Depthwise(const DepthwiseLine& line) {
  const int64_t rest = line.channels % kLanes<T>;
  const int64_t whole = line.channels - rest;
  for (int64_t first = line.pixels.first; first < line.pixels.end(); first += kPixels) {
    const Range pixels = {first, std::min<int64_t>(kPixels, line.pixels.end() - first)};
    DepthwiseTiles<T, kWindow, kStride>(line, pixels, {0, whole}, WholeVector<T>());
    if (rest != 0) DepthwiseTiles<T, kWindow, kStride>(line, pixels, {whole, rest}, PartVector<T>{rest});
  }
}

// Calls body(offset) for each element of a window, in row-major order.
template <typename Body>
HWY_INLINE void ForEachTap(const WindowLine& line, const WindowAxis::Taps& taps, const Body& body) {
  for (const WindowRow& row : line.rows) {
    int64_t at = line.Offset(row, taps.first_source);
    for (int64_t t = 0; t < taps.count; ++t, at += taps.source_step * line.channels) body(at);
  }
}

// Calls body(channel, access, count) to cover the channels, where `count` is a constant count of vectors.
template <typename Body>
HWY_INLINE void ForEachVectors(int64_t channels, const Body& body) {
  constexpr int64_t kStep = kLanes<float>;
  int64_t c = 0;
  for (; c + 2 * kStep <= channels; c += 2 * kStep)
    body(c, WholeVector<float>(), std::integral_constant<int, 2>());
  for (; c + kStep <= channels; c += kStep) body(c, WholeVector<float>(), std::integral_constant<int, 1>());
  if (c < channels) body(c, PartVector<float>{channels - c}, std::integral_constant<int, 1>());
}

template <PoolKind kKind>
HWY_INLINE Vector<float> Reduced(Vector<float> total, Vector<float> value) {
  if constexpr (kKind == PoolKind::kAdd) return hn::Add(total, value);
  const auto better = kKind == PoolKind::kMax ? hn::Gt(value, total) : hn::Lt(value, total);
  return hn::IfThenElse(hn::Or(better, hn::IsNaN(value)), value, total);
}

template <PoolKind kKind>
void Reduce(const WindowLine& line, const void* initial, void* out_row) {
  const Vector<float> start = hn::Set(Tag<float>(), *static_cast<const float*>(initial));
  const auto* input = static_cast<const float*>(line.input);
  for (int64_t pixel = line.pixels.first; pixel < line.pixels.end(); ++pixel) {
    const WindowAxis::Taps taps = line.axis.TapsAt(pixel);
    float* out = static_cast<float*>(out_row) + pixel * line.channels;
    ForEachVectors(line.channels, [&](int64_t c, auto access, auto count) HWY_ATTR {
      constexpr int kCount = decltype(count)::value;
      Vector<float> totals[2] = {start, start};
      ForEachTap(line, taps, [&](int64_t at) HWY_ATTR {
        MILLRACE_UNROLL for (int v = 0; v < kCount; ++v) {
          totals[v] = Reduced<kKind>(totals[v], access.Load(input + at + c + v * kLanes<float>));
        }
      });
      MILLRACE_UNROLL for (int v = 0; v < kCount; ++v) access.Store(totals[v], out + c + v * kLanes<float>);
    });
  }
}

// One pass finds each lane's choice, and a second adds the source where the choice is.
template <PoolKind kKind, typename Access>
HWY_INLINE void ScatterVector(const WindowLine& line, const WindowAxis::Taps& taps, const float* input,
                              const float* source, float* gradient, Access access) {
  const Tag<float> d;
  const Tag<int32_t> indices;
  const Vector<int32_t> one = hn::Set(indices, 1);
  Vector<int32_t> index = hn::Zero(indices);
  Vector<int32_t> choice = index;
  // NaN gives way to the first element.
  Vector<float> best = hn::NaN(d);
  ForEachTap(line, taps, [&](int64_t at) HWY_ATTR {
    const Vector<float> value = access.Load(input + at);
    const auto stays = kKind == PoolKind::kMax ? hn::Ge(best, value) : hn::Le(best, value);
    best = hn::IfThenElse(stays, best, value);
    choice = hn::IfThenElse(hn::RebindMask(indices, stays), choice, index);
    index = hn::Add(index, one);
  });
  const Vector<float> amount = access.Load(source);
  index = hn::Zero(indices);
  ForEachTap(line, taps, [&](int64_t at) HWY_ATTR {
    const Vector<float> share = hn::IfThenElseZero(hn::RebindMask(d, hn::Eq(choice, index)), amount);
    access.Store(hn::Add(access.Load(gradient + at), share), gradient + at);
    index = hn::Add(index, one);
  });
}

template <PoolKind kKind>
void Scatter(const WindowLine& shared_line, const void* source_row, void* gradient_array) {
  const WindowLine line = shared_line;  // A copy, which the stores cannot be feared to change.
  const auto* input = static_cast<const float*>(line.input);
  auto* gradient = static_cast<float*>(gradient_array);
  for (int64_t pixel = line.pixels.first; pixel < line.pixels.end(); ++pixel) {
    const WindowAxis::Taps taps = line.axis.TapsAt(pixel);
    const float* source = static_cast<const float*>(source_row) + pixel * line.channels;
    int64_t c = 0;
    for (; c + kLanes<float> <= line.channels; c += kLanes<float>) {
      ScatterVector<kKind>(line, taps, input + c, source + c, gradient + c, WholeVector<float>());
    }
    if (c < line.channels) {
      ScatterVector<kKind>(line, taps, input + c, source + c, gradient + c,
                           PartVector<float>{line.channels - c});
    }
  }
}

}  // namespace

DepthwiseKernel ChooseDepthwise(DType dtype, [[maybe_unused]] const WindowAxis& axis) {
  if (dtype == DType::kF64) return Depthwise<double, 0, 0>;
  if constexpr (kTuned<float>) {
    const auto is = [&](int64_t window, int64_t stride) {
      return axis.window == window && axis.stride == stride && axis.window_dilation == 1;
    };
    if (is(3, 1)) return Depthwise<float, 3, 1>;
    if (is(3, 2)) return Depthwise<float, 3, 2>;
    if (is(5, 1)) return Depthwise<float, 5, 1>;
    if (is(5, 2)) return Depthwise<float, 5, 2>;
    if (is(7, 1)) return Depthwise<float, 7, 1>;
  }
  return Depthwise<float, 0, 0>;
}

PoolingKernels ChoosePooling(PoolKind kind) {
  if (kind == PoolKind::kMax) return {Reduce<PoolKind::kMax>, Scatter<PoolKind::kMax>};
  if (kind == PoolKind::kMin) return {Reduce<PoolKind::kMin>, Scatter<PoolKind::kMin>};
  return {Reduce<PoolKind::kAdd>, nullptr};
}

}  // namespace millrace::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace::cpu {

DepthwiseKernel DepthwiseKernelFor(DType dtype, const WindowAxis& axis) {
  return MILLRACE_FOR_TARGET(ChooseDepthwise)(dtype, axis);
}

PoolingKernels VectorPoolingKernels(PoolKind kind) { return MILLRACE_FOR_TARGET(ChoosePooling)(kind); }

}  // namespace millrace::cpu
#endif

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

// Adds one row of taps to the sums of neighbouring pixels, and loads each input once for all the taps that
// meet it. Up to half a window at either end may be padding.
template <int kWindow, int kStride, size_t kPixels, typename Access>
HWY_INLINE void AddFixedTaps(uintptr_t input, int64_t pixel_bytes, int64_t missing_first,
                             int64_t missing_last, const float* weights, Access access,
                             Vector<float> (&sums)[kPixels][1]) {
  constexpr int kInputs = (kPixels - 1) * kStride + kWindow;
  const Tag<float> d;
  Vector<float> taps[kWindow];
  MILLRACE_UNROLL for (int t = 0; t < kWindow; ++t) taps[t] = hn::Load(d, weights + t * kLanes<float>);
  MILLRACE_UNROLL for (int i = 0; i < kInputs; ++i, input += pixel_bytes) {
    KeepInRegister(input);
    if (i < kWindow / 2 && i < missing_first) continue;
    if (kInputs - i <= kWindow / 2 && kInputs - i <= missing_last) continue;
    const Vector<float> value = access.Load(reinterpret_cast<const float*>(input));
    MILLRACE_UNROLL for (int t = 0; t < kWindow; ++t) {
      const int pixel = (i - t) / kStride;
      if (i >= t && (i - t) % kStride == 0 && pixel < kPixels)
        sums[pixel][0] = hn::MulAdd(value, taps[t], sums[pixel][0]);
    }
  }
}

// Does kPixels pixels, or returns false if they meet too much padding.
template <int kWindow, int kStride, int kPixels>
HWY_INLINE bool TryFixedTiles(const DepthwiseLine& line, int64_t first) {
  const int64_t start = first * kStride - line.axis.pad_low;
  const int64_t overhang = start + (kPixels - 1) * kStride + kWindow - line.axis.input;
  if (std::max(-start, overhang) > kWindow / 2) return false;
  const int64_t pixel_bytes = line.channels * sizeof(float);
  const int64_t row_bytes = line.axis.input * pixel_bytes;
  int64_t out_pixels[kPixels];
  MILLRACE_UNROLL for (int i = 0; i < kPixels; ++i) out_pixels[i] = (first + i) * line.out_step;

  // An integer, because it may point before the input.
  uintptr_t input = reinterpret_cast<uintptr_t>(line.input) + start * pixel_bytes;
  const auto* panel = static_cast<const float*>(line.weights);
  const auto tile = [&](int64_t c, auto access) HWY_ATTR __attribute__((always_inline)) {
    Vector<float> sums[kPixels][1];
    ClearTile<float>(sums);
    for (const WindowRow& row : line.rows) {
      AddFixedTaps<kWindow, kStride>(input + row.source * row_bytes, pixel_bytes, -start, overhang,
                                     panel + row.tap * kWindow * kLanes<float>, access, sums);
    }
    StoreTile<float>(sums, line.to, out_pixels, c, access);
  };
  const int64_t rest = line.channels % kLanes<float>;
  const int64_t whole = line.channels - rest;
  for (int64_t c = 0; c < whole;
       c += kLanes<float>, input += sizeof(Vector<float>), panel += line.panel_stride) {
    tile(c, WholeVector<float>());
  }
  if (rest != 0) tile(whole, PartVector<float>{rest});
  return true;
}

// One vector of channels of up to 8 pixels, for any window. It adds the taps in the same order.
template <typename T, typename Access>
HWY_INLINE void AnyTile(const DepthwiseLine& line, Range pixels, int64_t c, Access access) {
  constexpr int kPixels = 8;
  const WindowAxis& axis = line.axis;
  const T* panel = static_cast<const T*>(line.weights) + c / kLanes<T> * line.panel_stride;
  Vector<T> sums[kPixels][1];
  ClearTile<T>(sums);
  for (const WindowRow& row : line.rows) {
    const T* input = static_cast<const T*>(line.input) + line.Offset(row, 0) + c;
    for (int64_t t = 0; t < axis.window; ++t) {
      const Vector<T> tap = hn::Load(Tag<T>(), panel + (row.tap * axis.window + t) * kLanes<T>);
      int64_t source = pixels.first * axis.stride + t * axis.window_dilation - axis.pad_low;
      int64_t at = source * line.channels;
      MILLRACE_UNROLL for (int i = 0; i < kPixels;
                           ++i, source += axis.stride, at += axis.stride * line.channels) {
        KeepInRegister(source);
        KeepInRegister(at);
        if (static_cast<uint64_t>(source) < static_cast<uint64_t>(axis.input)) [[likely]] {
          sums[i][0] = hn::MulAdd(access.Load(input + at), tap, sums[i][0]);
        }
      }
    }
  }
  int64_t out_pixels[kPixels];
  MILLRACE_UNROLL for (int i = 0; i < kPixels; ++i) out_pixels[i] = (pixels.first + i) * line.out_step;
  StoreTile<T>(sums, line.to, out_pixels, c, access, pixels.count);
}

template <typename T>
HWY_NOINLINE void AnyTiles(const DepthwiseLine& line, Range pixels) {
  for (int64_t first = pixels.first; first < pixels.end(); first += 8) {
    const Range some = {first, std::min<int64_t>(8, pixels.end() - first)};
    int64_t c = 0;
    for (; c + kLanes<T> <= line.channels; c += kLanes<T>) AnyTile<T>(line, some, c, WholeVector<T>());
    if (c < line.channels) AnyTile<T>(line, some, c, PartVector<T>{line.channels - c});
  }
}

template <typename T>
void AnyDepthwise(const DepthwiseLine& line) {
  AnyTiles<T>(line, line.pixels);
}

template <int kWindow, int kStride, int kPixels>
void FixedDepthwise(const DepthwiseLine& line) {
  // The last tile steps back over pixels that are done, unless that would add a residual twice.
  const bool steps_back = line.pixels.count >= kPixels && line.to.addend != line.to.out;
  for (int64_t first = line.pixels.first; first < line.pixels.end(); first += kPixels) {
    const int64_t count = std::min<int64_t>(kPixels, line.pixels.end() - first);
    const bool done = (count == kPixels || steps_back) &&
                      TryFixedTiles<kWindow, kStride, kPixels>(line, first + count - kPixels);
    if (!done) AnyTiles<float>(line, {first, count});
  }
}

template <int kWindow, int kStride>
DepthwiseKernel FixedDepthwiseFor(const WindowAxis& axis) {
  return PixelsPerTile(axis.output()) == 7 ? FixedDepthwise<kWindow, kStride, 7>
                                           : FixedDepthwise<kWindow, kStride, 8>;
}

#if HWY_NATIVE_FMA
// With a stride of 1 and few channels, as in the blur of an image, a vector holds several pixels.
void PixelsInLanes(const DepthwiseLine& line) {
  const Tag<float> d;
  const WindowAxis& axis = line.axis;
  const int64_t channels = line.channels;
  if (line.out_step != channels) return AnyTiles<float>(line, line.pixels);
  int32_t lane_channels[kLanes<float>];
  for (int32_t i = 0, c = 0; i < kLanes<float>; ++i, c = c + 1 < channels ? c + 1 : 0) lane_channels[i] = c;
  const auto repeats = hn::SetTableIndices(d, lane_channels);
  const auto repeated = [&](const void* bias, float* lanes) HWY_ATTR -> const void* {
    if (bias == nullptr) return nullptr;
    hn::StoreU(hn::TableLookupLanes(LoadFirst(static_cast<const float*>(bias), channels), repeats), d, lanes);
    return lanes;
  };
  float biases[2][kLanes<float>];
  Destination to = line.to;
  to.bias = repeated(to.bias, biases[0]);
  to.last_bias = repeated(to.last_bias, biases[1]);

  const int64_t group = kLanes<float> / channels;
  const auto tile = [&](int64_t pixel, auto count, auto access) HWY_ATTR {
    constexpr int kCount = decltype(count)::value;
    Vector<float> sums[kCount][1];
    ClearTile<float>(sums);
    int64_t offsets[kCount];
    MILLRACE_UNROLL for (int i = 0; i < kCount; ++i) offsets[i] = i * group * channels;
    for (const WindowRow& row : line.rows) {
      const float* taps = static_cast<const float*>(line.weights) + row.tap * axis.window * kLanes<float>;
      for (int64_t t = 0; t < axis.window; ++t) {
        const float* input = static_cast<const float*>(line.input) +
                             line.Offset(row, pixel + t * axis.window_dilation - axis.pad_low);
        const Vector<float> tap = hn::TableLookupLanes(hn::Load(d, taps + t * kLanes<float>), repeats);
        MILLRACE_UNROLL for (int i = 0; i < kCount; ++i) {
          sums[i][0] = hn::MulAdd(access.Load(input + offsets[i]), tap, sums[i][0]);
        }
      }
    }
    MILLRACE_UNROLL for (int i = 0; i < kCount; ++i) offsets[i] += pixel * channels;
    StoreTile<float>(sums, to, offsets, 0, access);
  };
  // These pixels meet no padding.
  const int64_t first = std::clamp(axis.pad_low, line.pixels.first, line.pixels.end());
  const int64_t last = std::clamp(axis.pad_low + axis.input - axis.span() + 1, first, line.pixels.end());
  const auto tiles = [&](auto access) HWY_ATTR {
    int64_t pixel = first;
    for (; pixel + 6 * group <= last; pixel += 6 * group)
      tile(pixel, std::integral_constant<int, 6>(), access);
    for (; pixel + group <= last; pixel += group) tile(pixel, std::integral_constant<int, 1>(), access);
    if (pixel < last)
      tile(pixel, std::integral_constant<int, 1>(), PartVector<float>{(last - pixel) * channels});
  };
  AnyTiles<float>(line, {line.pixels.first, first - line.pixels.first});
  if (group * channels == kLanes<float>) {
    tiles(WholeVector<float>());
  } else {
    tiles(PartVector<float>{group * channels});
  }
  AnyTiles<float>(line, {last, line.pixels.end() - last});
}
#endif

// Adds the products of one line to each tap's sums, in the channels of one vector.
template <typename Access>
HWY_INLINE void AddTapGradients(const WindowLine& line, const float* out_gradient, float* sums, int64_t c,
                                Access access) {
  const WindowAxis& axis = line.axis;
  const int64_t step = axis.stride * line.channels;
  for (int64_t t = 0; t < axis.window; ++t) {
    // Seen from one tap, the output is a window that slides by the dilation.
    const WindowAxis swapped = {axis.input, line.pixels.count, axis.window_dilation, axis.pad_low,
                                0,          axis.stride};
    const WindowAxis::Taps pixels = swapped.TapsAt(t);
    if (pixels.count == 0) continue;
    for (const WindowRow& row : line.rows) {
      const float* input = static_cast<const float*>(line.input) + line.Offset(row, pixels.first_source) + c;
      const float* factors = out_gradient + pixels.first * line.channels + c;
      float* sum = sums + (row.tap * axis.window + t) * line.channels + c;
      Vector<float> parts[4] = {access.Load(sum), hn::Zero(Tag<float>()), hn::Zero(Tag<float>()),
                                hn::Zero(Tag<float>())};
      const auto add = [&](int64_t i, Vector<float>& part) HWY_ATTR {
        part = hn::MulAdd(access.Load(input + i * step), access.Load(factors + i * line.channels), part);
      };
      int64_t i = 0;
      for (; i + 4 <= pixels.count; i += 4) {
        MILLRACE_UNROLL for (int p = 0; p < 4; ++p) add(i + p, parts[p]);
      }
      for (; i < pixels.count; ++i) add(i, parts[0]);
      access.Store(hn::Add(hn::Add(parts[0], parts[1]), hn::Add(parts[2], parts[3])), sum);
    }
  }
}

// A window's ForEach calls body(offset) for each of its elements, in row-major order.
struct AnyWindow {
  template <typename Body>
  HWY_INLINE void ForEach(const Body& body) const {
    for (const WindowRow& row : line.rows) {
      int64_t at = line.Offset(row, taps.first_source);
      for (int64_t t = 0; t < taps.count; ++t, at += taps.source_step * line.channels) body(at);
    }
  }
  const WindowLine& line;
  WindowAxis::Taps taps;
};

// The commonest window has too little work to pay for loops.
struct TwoByTwoWindow {
  template <typename Body>
  HWY_INLINE void ForEach(const Body& body) const {
    MILLRACE_UNROLL for (int i = 0; i < 4; ++i) body(rows[i / 2] + i % 2 * step);
  }
  int64_t rows[2];
  int64_t step;
};

// Calls body(pixel, window) for each pixel of a line.
template <PoolKind kKind, typename Body>
HWY_INLINE void ForEachWindow(const WindowLine& line, const Body& body) {
  for (int64_t pixel = line.pixels.first; pixel < line.pixels.end(); ++pixel) {
    const WindowAxis::Taps taps = line.axis.TapsAt(pixel);
    if constexpr (kTuned<float> && kKind != PoolKind::kMin) {
      if (line.rows.size() == 2 && taps.count == 2) {
        body(pixel, TwoByTwoWindow{{line.Offset(line.rows[0], taps.first_source),
                                    line.Offset(line.rows[1], taps.first_source)},
                                   taps.source_step * line.channels});
        continue;
      }
    }
    body(pixel, AnyWindow{line, taps});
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
HWY_FLATTEN void Reduce(const WindowLine& shared_line, const void* initial, void* out_row) {
  const WindowLine line = shared_line;  // A copy, which the stores cannot be feared to change.
  const Vector<float> start = hn::Set(Tag<float>(), *static_cast<const float*>(initial));
  const auto* input = static_cast<const float*>(line.input);
  ForEachWindow<kKind>(line, [&](int64_t pixel, const auto& window) HWY_ATTR {
    float* out = static_cast<float*>(out_row) + pixel * line.channels;
    ForEachVectors(line.channels, [&](int64_t c, auto access, auto count) HWY_ATTR {
      constexpr int kCount = decltype(count)::value;
      Vector<float> totals[2] = {start, start};
      window.ForEach([&](int64_t at) HWY_ATTR {
        MILLRACE_UNROLL for (int v = 0; v < kCount; ++v) {
          totals[v] = Reduced<kKind>(totals[v], access.Load(input + at + c + v * kLanes<float>));
        }
      });
      MILLRACE_UNROLL for (int v = 0; v < kCount; ++v) access.Store(totals[v], out + c + v * kLanes<float>);
    });
  });
}

// One pass finds each lane's choice, and a second adds the source where the choice is.
template <PoolKind kKind, typename Window, typename Access>
HWY_INLINE void ScatterVector(const Window& window, const float* input, const float* source, float* gradient,
                              Access access) {
  const Tag<float> d;
  const Tag<int32_t> indices;
  const Vector<int32_t> one = hn::Set(indices, 1);
  Vector<int32_t> index = hn::Zero(indices);
  Vector<int32_t> choice = index;
  // NaN gives way to the first element.
  Vector<float> best = hn::NaN(d);
  window.ForEach([&](int64_t at) HWY_ATTR {
    const Vector<float> value = access.Load(input + at);
    const auto stays = kKind == PoolKind::kMax ? hn::Ge(best, value) : hn::Le(best, value);
    best = hn::IfThenElse(stays, best, value);
    choice = hn::IfThenElse(hn::RebindMask(indices, stays), choice, index);
    index = hn::Add(index, one);
  });
  const Vector<float> amount = access.Load(source);
  index = hn::Zero(indices);
  window.ForEach([&](int64_t at) HWY_ATTR {
    const Vector<float> share = hn::IfThenElseZero(hn::RebindMask(d, hn::Eq(choice, index)), amount);
    access.Store(hn::Add(access.Load(gradient + at), share), gradient + at);
    index = hn::Add(index, one);
  });
}

template <PoolKind kKind>
HWY_FLATTEN void Scatter(const WindowLine& shared_line, const void* source_row, void* gradient_array) {
  const WindowLine line = shared_line;
  const auto* input = static_cast<const float*>(line.input);
  auto* gradient = static_cast<float*>(gradient_array);
  ForEachWindow<kKind>(line, [&](int64_t pixel, const auto& window) HWY_ATTR {
    const float* source = static_cast<const float*>(source_row) + pixel * line.channels;
    int64_t c = 0;
    for (; c + kLanes<float> <= line.channels; c += kLanes<float>) {
      ScatterVector<kKind>(window, input + c, source + c, gradient + c, WholeVector<float>());
    }
    if (c < line.channels) {
      ScatterVector<kKind>(window, input + c, source + c, gradient + c, PartVector<float>{line.channels - c});
    }
  });
}

}  // namespace

DepthwiseKernel ChooseDepthwise(DType dtype, [[maybe_unused]] const WindowAxis& axis,
                                [[maybe_unused]] int64_t channels) {
  if (dtype == DType::kF64) return AnyDepthwise<double>;
#if HWY_NATIVE_FMA
  if (SuitsPixelsInLanes(axis) && 4 * channels <= kLanes<float>) return PixelsInLanes;
  const auto is = [&](int64_t window, int64_t stride) {
    return axis.window == window && axis.stride == stride && axis.window_dilation == 1;
  };
  if (is(3, 1)) return FixedDepthwiseFor<3, 1>(axis);
  if (is(3, 2)) return FixedDepthwiseFor<3, 2>(axis);
  if (is(5, 1)) return FixedDepthwiseFor<5, 1>(axis);
  if (is(5, 2)) return FixedDepthwiseFor<5, 2>(axis);
  if (is(7, 1)) return FixedDepthwiseFor<7, 1>(axis);
#endif
  return AnyDepthwise<float>;
}

void DepthwiseGradient(const WindowLine& line, const float* out_gradient, float* sums) {
  int64_t c = 0;
  for (; c + kLanes<float> <= line.channels; c += kLanes<float>)
    AddTapGradients(line, out_gradient, sums, c, WholeVector<float>());
  if (c < line.channels) AddTapGradients(line, out_gradient, sums, c, PartVector<float>{line.channels - c});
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

DepthwiseKernel DepthwiseKernelFor(DType dtype, const WindowAxis& axis, int64_t channels) {
  return MILLRACE_FOR_TARGET(ChooseDepthwise)(dtype, axis, channels);
}

DepthwiseGradientKernel FindDepthwiseGradientKernel() { return MILLRACE_FOR_TARGET(DepthwiseGradient); }

PoolingKernels VectorPoolingKernels(PoolKind kind) { return MILLRACE_FOR_TARGET(ChoosePooling)(kind); }

}  // namespace millrace::cpu
#endif

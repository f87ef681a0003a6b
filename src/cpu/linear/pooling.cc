#include "cpu/linear/pooling.h"

#include <cmath>

#include "cpu/linear/tasks.h"
#include "cpu/linear/window_kernels.h"

namespace millrace::cpu {

// The axes that the window leaves alone at either end are merged into a batch and channels.
struct PoolingPlan {
  Elements elements;
  PoolingKernels kernels;
  void (*fill)(const void* value, void* out, int64_t count);
  int64_t batch = 1;
  WindowAxes axes;  // At least one.
  int64_t channels = 1;
  double cycles_per_tap = 0;
};

namespace {

template <typename T, PoolKind kKind>
T Reduced(T total, T value) {
  if constexpr (kKind != PoolKind::kAdd) {
    const bool better = kKind == PoolKind::kMax ? value > total : value < total;
    return better || std::isnan(value) ? value : total;
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<uint64_t>(total) + static_cast<uint64_t>(value));
  } else {
    return total + value;
  }
}

// Calls tap(offset) for each element of a window, then finish(offset in the output's row).
template <typename Tap, typename Finish>
void ForEachWindow(const WindowLine& line, const Tap& tap, const Finish& finish) {
  for (int64_t pixel = line.pixels.first; pixel < line.pixels.end(); ++pixel) {
    const WindowAxis::Taps taps = line.axis.TapsAt(pixel);
    for (int64_t c = 0; c < line.channels; ++c) {
      for (const WindowRow& row : line.rows) {
        for (int64_t t = 0; t < taps.count; ++t)
          tap(line.Offset(row, taps.first_source + t * taps.source_step) + c);
      }
      finish(pixel * line.channels + c);
    }
  }
}

template <typename T, PoolKind kKind>
void Reduce(const WindowLine& line, const void* initial, void* out) {
  const T start = *static_cast<const T*>(initial);
  T total = start;
  ForEachWindow(
      line, [&](int64_t at) { total = Reduced<T, kKind>(total, static_cast<const T*>(line.input)[at]); },
      [&](int64_t at) { static_cast<T*>(out)[at] = std::exchange(total, start); });
}

template <typename T, PoolKind kKind>
void Scatter(const WindowLine& line, const void* source, void* gradient) {
  const T* input = static_cast<const T*>(line.input);
  int64_t choice = -1;
  ForEachWindow(
      line,
      [&](int64_t at) {
        if (choice < 0 ||
            !(kKind == PoolKind::kMax ? input[choice] >= input[at] : input[choice] <= input[at]))
          choice = at;
      },
      [&](int64_t at) {
        if (choice < 0) return;
        T& total = static_cast<T*>(gradient)[std::exchange(choice, -1)];
        total = Reduced<T, PoolKind::kAdd>(total, static_cast<const T*>(source)[at]);
      });
}

template <typename T>
void UsePlainKernels(PoolKind kind, PoolingPlan& plan) {
  plan.fill = [](const void* value, void* out, int64_t count) {
    const T element = *static_cast<const T*>(value);
    if (element == 0 && !std::signbit(element)) {
      std::fill_n(static_cast<char*>(out), count * sizeof(T), '\0');
    } else {
      std::fill_n(static_cast<T*>(out), count, element);
    }
  };
  plan.kernels = {Reduce<T, PoolKind::kAdd>, nullptr};
  if (kind == PoolKind::kMax) plan.kernels = {Reduce<T, PoolKind::kMax>, Scatter<T, PoolKind::kMax>};
  if (kind == PoolKind::kMin) plan.kernels = {Reduce<T, PoolKind::kMin>, Scatter<T, PoolKind::kMin>};
}

std::shared_ptr<const PoolingPlan> MakePlan(const PoolingShape& shape) {
  PoolingPlan plan = {Elements(shape.dtype)};
  size_t first = 0;
  size_t last = shape.axes.size();
  while (last > 0 && shape.axes[last - 1].IsIdentity()) plan.channels *= shape.axes[--last].input;
  while (first < last && shape.axes[first].IsIdentity()) plan.batch *= shape.axes[first++].input;
  plan.axes = first < last ? shape.axes.sub(first, last) : WindowAxes(1);

  Dispatch<float, double, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t>(
      shape.dtype, [&]<typename T>() { UsePlainKernels<T>(shape.kind, plan); });
  plan.cycles_per_tap = 2 * static_cast<double>(plan.channels);
  if (shape.dtype == DType::kF32 && plan.channels > 1) {
    plan.kernels = VectorPoolingKernels(shape.kind);
    plan.cycles_per_tap = 2 * static_cast<double>(CeilDiv(plan.channels, 8));
  }
  return std::make_shared<PoolingPlan>(plan);
}

}  // namespace

Pooling::Pooling(const PoolingShape& shape) : plan_(MakePlan(shape)) {}

void Pooling::Run(const void* input, const void* initial, void* out, const Workers& workers) const {
  const PoolingPlan& plan = *plan_;
  const int64_t row_size = plan.axes.back().output() * plan.channels;
  ForEachLine(plan.axes, plan.batch, input, plan.channels, plan.cycles_per_tap, workers,
              [&](const WindowLine& line, int64_t row, int) {
                plan.kernels.reduce(line, initial, plan.elements.At(out, row * row_size));
              });
}

SelectAndScatter::SelectAndScatter(const PoolingShape& shape) : plan_(MakePlan(shape)) {
  Invariant(shape.kind != PoolKind::kAdd, "a selection is a maximum or a minimum");
}

void SelectAndScatter::Run(const void* input, const void* source, const void* initial, void* out,
                           const Workers& workers) const {
  const PoolingPlan& plan = *plan_;
  int64_t in_size = plan.channels;
  int64_t source_size = plan.channels;
  double cycles = 2 * plan.cycles_per_tap * static_cast<double>(plan.batch);
  for (const WindowAxis& axis : plan.axes) {
    in_size *= axis.input;
    source_size *= axis.output();
    cycles *= static_cast<double>(axis.output() * axis.window);
  }
  const int64_t row_size = plan.axes.back().output() * plan.channels;
  // Windows may overlap, so each image is one worker's.
  const Workers alone(1);
  ForItems(workers, plan.batch, TaskCount(cycles, workers.count()), [&](int64_t image, int) {
    void* gradient = plan.elements.At(out, image * in_size);
    plan.fill(initial, gradient, in_size);
    ForEachLine(plan.axes, 1, plan.elements.At(input, image * in_size), plan.channels, 0, alone,
                [&](const WindowLine& line, int64_t row, int) {
                  plan.kernels.scatter(line, plan.elements.At(source, image * source_size + row * row_size),
                                       gradient);
                });
  });
}

}  // namespace millrace::cpu

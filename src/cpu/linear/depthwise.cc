#include "cpu/linear/convolution_method.h"
#include "cpu/linear/tasks.h"
#include "cpu/linear/window_kernels.h"

namespace millrace::cpu {
namespace {

class Depthwise : public ConvolutionMethod {
 public:
  Depthwise(const ConvolutionPhase& phase, const ConstantWeights& weights, const Workers& workers)
      : phase_(phase),
        elements_(phase.dtype),
        layout_(phase.KernelLayout(ProductKernelsFor(phase.dtype).lanes)),
        kernel_(DepthwiseKernelFor(phase.dtype, phase.spatial.back())),
        out_rows_{{.size = phase.batch, .out = phase.out_strides[0]}},
        in_pixels_(phase.batch) {
    for (size_t i = 0; i + 1 < phase.spatial.size(); ++i) {
      out_rows_.push_back({.size = phase.spatial[i].output(), .out = phase.out_strides[i + 1]});
    }
    out_rows_ = Merged(out_rows_);
    for (const WindowAxis& axis : phase.spatial) in_pixels_ *= axis.input;
    if (weights.values) {
      packed_ = SharePacked(weights, layout_, workers);
    } else {
      weight_bytes_ = layout_.PackedBytes();
    }
    if (phase.out_channels != phase.in_channels) {
      repeated_bytes_ = elements_.AlignedBytes(CheckedProduct(in_pixels_, phase.out_channels));
    }
  }

  size_t ScratchBytes(int) const override { return weight_bytes_ + repeated_bytes_; }

  void Run(const Operands& operands, const Workers& workers) const override {
    if (!packed_) layout_.PackAll(operands.right, nullptr, operands.scratch, workers);
    const void* weights = packed_ ? packed_.get() : operands.scratch;
    const void* input = operands.left;
    if (repeated_bytes_ != 0) input = RepeatChannels(input, operands.scratch + weight_bytes_, workers);

    const int64_t channels = phase_.out_channels;
    const int64_t out_step = phase_.out_strides.back();
    const int64_t panel_stride = Count(layout_.depth) * layout_.width;
    const auto cycles = static_cast<double>(CeilDiv(channels, layout_.width));
    ForEachLine(
        phase_.spatial, phase_.batch, input, channels, cycles, workers,
        [&](const WindowLine& line, int64_t row, int worker) {
          const int64_t offset = Locate(out_rows_, row).out;
          kernel_({line, weights, panel_stride, elements_.DestinationAt(operands, offset, 0), out_step});
          elements_.Announce(operands, offset + line.pixels.first * out_step, line.pixels.count, channels,
                             out_step, worker);
        });
  }

 private:
  // With a channel multiplier, each output channel gets its own copy of its input.
  const void* RepeatChannels(const void* input, void* repeated, const Workers& workers) const {
    constexpr int64_t kGrain = 4096;
    const int64_t copies = phase_.out_channels / phase_.in_channels;
    workers.ForRanges(in_pixels_ * phase_.in_channels, kGrain, [&](int64_t first, int64_t last) {
      Dispatch<float, double>(phase_.dtype, [&]<typename T>() {
        for (int64_t i = first; i < last; ++i) {
          std::fill_n(static_cast<T*>(repeated) + i * copies, copies, static_cast<const T*>(input)[i]);
        }
      });
    });
    return repeated;
  }

  ConvolutionPhase phase_;
  Elements elements_;
  PanelLayout layout_;
  DepthwiseKernel kernel_;
  ProductAxes out_rows_;
  int64_t in_pixels_;
  PackedWeights packed_;
  int64_t weight_bytes_ = 0;
  int64_t repeated_bytes_ = 0;
};

}  // namespace

ConvolutionMethodPtr TryDepthwise(const ConvolutionPhase& phase, const ConstantWeights& weights,
                                  const Workers& workers) {
  if (!IsFloat(phase.dtype) || phase.groups == 1 || phase.groups != phase.in_channels ||
      phase.spatial.empty())
    return nullptr;
  // A multiplier that fills a vector makes each group a good product.
  if (phase.out_channels / phase.groups >= std::max<int64_t>(2, ProductKernelsFor(phase.dtype).lanes))
    return nullptr;
  return std::make_shared<Depthwise>(phase, weights, workers);
}

}  // namespace millrace::cpu

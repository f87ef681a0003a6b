#include "cpu/linear/convolution_method.h"
#include "cpu/linear/tasks.h"
#include "cpu/linear/window_kernels.h"

namespace millrace::cpu {
namespace {

int64_t ProductOver(const WindowAxes& axes, int64_t (*size)(const WindowAxis&)) {
  int64_t product = 1;
  for (const WindowAxis& axis : axes) product *= size(axis);
  return product;
}

// A multiplier that fills a vector makes each group a good product.
bool IsWideMultiplier(const ConvolutionShape& shape) {
  return shape.out_channels / shape.groups >= std::max<int64_t>(2, ProductKernelsFor(shape.dtype).lanes);
}

// With a channel multiplier, each output channel gets its own copy of its input.
class RepeatedInput {
 public:
  explicit RepeatedInput(const ConvolutionShape& shape)
      : dtype_(shape.dtype),
        size_(shape.batch * shape.in_channels *
              ProductOver(shape.spatial, [](const WindowAxis& axis) { return axis.input; })),
        copies_(shape.out_channels / shape.in_channels) {}

  int64_t bytes() const {
    return copies_ == 1 ? 0 : Elements(dtype_).AlignedBytes(CheckedProduct(size_, copies_));
  }

  const void* Prepare(const void* input, void* scratch, const Workers& workers) const {
    if (copies_ == 1) return input;
    constexpr int64_t kGrain = 4096;
    workers.ForRanges(size_, kGrain, [&](int64_t first, int64_t last) {
      Dispatch<float, double>(dtype_, [&]<typename T>() {
        for (int64_t copy = 0; copy < copies_; ++copy) {
          for (int64_t i = first; i < last; ++i)
            static_cast<T*>(scratch)[i * copies_ + copy] = static_cast<const T*>(input)[i];
        }
      });
    });
    return scratch;
  }

 private:
  DType dtype_;
  int64_t size_;
  int64_t copies_;
};

class Depthwise : public ConvolutionMethod {
 public:
  Depthwise(const ConvolutionPhase& phase, const ConstantWeights& weights, const Workers& workers)
      : phase_(phase),
        elements_(phase.dtype),
        layout_(phase.KernelLayout(ProductKernelsFor(phase.dtype).lanes)),
        kernel_(DepthwiseKernelFor(phase.dtype, phase.spatial.back(), phase.out_channels)),
        out_rows_{{.size = phase.batch, .out = phase.out_strides[0]}},
        input_(phase) {
    for (size_t i = 0; i + 1 < phase.spatial.size(); ++i) {
      out_rows_.push_back({.size = phase.spatial[i].output(), .out = phase.out_strides[i + 1]});
    }
    out_rows_ = Merged(out_rows_);
    if (weights.values) {
      packed_ = SharePacked(weights, layout_, workers);
    } else {
      weight_bytes_ = layout_.PackedBytes();
    }
  }

  ScratchSizes scratch_sizes() const override { return {.shared = weight_bytes_ + input_.bytes()}; }

  void Run(const Operands& operands, const Workers& workers) const override {
    if (!packed_) layout_.PackAll(operands.right, nullptr, operands.scratch.shared, workers);
    const void* weights = packed_ ? packed_.get() : operands.scratch.shared;
    const void* input = input_.Prepare(operands.left, operands.scratch.shared + weight_bytes_, workers);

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
  ConvolutionPhase phase_;
  Elements elements_;
  PanelLayout layout_;
  DepthwiseKernel kernel_;
  ProductAxes out_rows_;
  RepeatedInput input_;
  PackedWeights packed_;
  int64_t weight_bytes_ = 0;
};

// Slices of the output's rows each sum a gradient of their own, and a product with ones adds those up.
class DepthwiseGradient : public ConvolutionMethod {
 public:
  DepthwiseGradient(const ConvolutionShape& shape, const Workers& workers)
      : axes_(shape.spatial),
        input_(shape),
        channels_(shape.out_channels),
        taps_(ProductOver(axes_, [](const WindowAxis& axis) { return axis.window; })),
        rows_(shape.batch * ProductOver(axes_.sub(0, axes_.size() - 1),
                                        [](const WindowAxis& axis) { return axis.output(); })),
        slices_(std::min(rows_, kMostSlices)),
        slice_size_(RoundUp(taps_ * channels_, kBufferAlignment / sizeof(float))),
        ones_(slices_, 1),
        total_({.batch = {{taps_, 0, channels_, channels_}},
                .depth = {{slices_, 1, slice_size_}},
                .columns = channels_},
               {}, workers) {}

  ScratchSizes scratch_sizes() const override {
    return total_.scratch_sizes().Or({.shared = input_.bytes()}).After(SliceBytes());
  }

  void Run(const Operands& operands, const Workers& workers) const override {
    const void* input = input_.Prepare(operands.left, operands.scratch.shared + SliceBytes(), workers);
    const int64_t width = axes_.back().output();
    const int64_t tasks = TaskCount(static_cast<double>(rows_ * width * slice_size_) / 8, workers.count());
    ForItems(workers, slices_, tasks, [&](int64_t slice, int) {
      float* sums = reinterpret_cast<float*>(operands.scratch.shared) + slice * slice_size_;
      std::fill_n(sums, slice_size_, 0.0F);
      WindowRows window_rows;
      const Range rows = Piece(rows_, 1, slices_, slice);
      for (int64_t row = rows.first; row < rows.end(); ++row) {
        FindWindowRows({axes_.data(), axes_.size() - 1}, row, window_rows);
        kernel_({input, window_rows, axes_.back(), channels_, {0, width}},
                static_cast<const float*>(operands.right) + row * width * channels_, sums);
      }
    });
    total_.Run({ones_.data(), operands.scratch.shared, operands.out, operands.scratch.After(SliceBytes()),
                operands.epilogue},
               workers);
  }

 private:
  static constexpr int64_t kMostSlices = 16;

  int64_t SliceBytes() const { return slices_ * slice_size_ * sizeof(float); }

  WindowAxes axes_;
  RepeatedInput input_;
  int64_t channels_;
  int64_t taps_;
  int64_t rows_;
  int64_t slices_;
  int64_t slice_size_;
  std::vector<float> ones_;
  MatMul total_;
  DepthwiseGradientKernel kernel_ = FindDepthwiseGradientKernel();
};

}  // namespace

ConvolutionMethodPtr TryDepthwiseGradient(const ConvolutionShape& shape, const Workers& workers) {
  if (shape.dtype != DType::kF32 || shape.spatial.empty() || !shape.IsDepthwise() || IsWideMultiplier(shape))
    return nullptr;
  return std::make_shared<DepthwiseGradient>(shape, workers);
}

ConvolutionMethodPtr TryDepthwise(const ConvolutionPhase& phase, const ConstantWeights& weights,
                                  const Workers& workers) {
  if (!IsFloat(phase.dtype) || phase.spatial.empty() || IsWideMultiplier(phase)) return nullptr;
  const bool filters_one_channel = phase.dtype == DType::kF32 && phase.in_channels == 1 &&
                                   phase.out_channels == 1 && !phase.scales_input &&
                                   SuitsPixelsInLanes(phase.spatial.back());
  if (!phase.IsDepthwise() && !filters_one_channel) return nullptr;
  return std::make_shared<Depthwise>(phase, weights, workers);
}

}  // namespace millrace::cpu

// Convolutions as products. Once the input is padded, the address of a tap is its window's plus its own
// offset, so the windows are a strided view that MatMul reads in place, with no table that grows with the
// image.

#include <cstring>

#include "cpu/linear/convolution_method.h"
#include "cpu/linear/tasks.h"

namespace millrace::cpu {
namespace {

// The input with its padding, in scratch memory; or the input itself, if no window reaches outside it.
class PaddedInput {
 public:
  explicit PaddedInput(const ConvolutionShape& shape)
      : elements_(shape.dtype), spatial_(shape.spatial), channels_(shape.in_channels) {
    Dims dims = {shape.batch};
    Dims padded = {shape.batch};
    bool pads = false;
    for (const WindowAxis& axis : spatial_) {
      dims.push_back(axis.input);
      padded.push_back(
          axis.window == 0 || axis.output() == 0 ? 0 : (axis.output() - 1) * axis.stride + axis.span());
      pads |= axis.pad_low > 0 || padded.back() - axis.pad_low > axis.input;
    }
    padded_ = padded + Dims{channels_};
    strides_ = DenseStrides(pads ? padded_ : dims + Dims{channels_});
    if (pads) bytes_ = elements_.AlignedBytes(ElementCount(padded_));
    for (size_t i = 0; i < spatial_.size() && !pads; ++i) offset_ -= spatial_[i].pad_low * strides_[i + 1];
  }

  int64_t bytes() const { return bytes_; }
  // Of the batch, each spatial axis and the channels.
  const Dims& strides() const { return strides_; }

  // Returns where the first window starts.
  const void* Prepare(const void* input, std::byte* scratch, const Workers& workers) const {
    if (bytes_ == 0) return elements_.At(input, offset_);
    // Long rows, as in audio, are cut into pieces of about this many bytes.
    constexpr int64_t kPieceBytes = 16384;
    const int64_t width = padded_[spatial_.size()];
    const int64_t rows = ElementCount(padded_.sub(0, spatial_.size()));
    const int64_t pieces = std::min(width, CeilDiv(width * channels_ * elements_.size(), kPieceBytes));
    const int64_t tasks =
        TaskCount(static_cast<double>(bytes_) / 16 + static_cast<double>(rows) * 40, workers.count());
    ForItems(workers, rows * pieces, tasks, [&](int64_t item, int) {
      CopyPixels(input, item / pieces, Piece(width, 1, pieces, item % pieces), scratch);
    });
    return scratch;
  }

 private:
  // The input's row under a row of the padded array, or -1.
  int64_t SourceRow(int64_t row) const {
    int64_t source = 0;
    int64_t stride = 1;
    for (size_t i = spatial_.size() - 1; i-- > 0;) {
      const int64_t position = row % padded_[i + 1] - spatial_[i].pad_low;
      if (position < 0 || position >= spatial_[i].input) return -1;
      source += position * stride;
      stride *= spatial_[i].input;
      row /= padded_[i + 1];
    }
    return source + row * stride;
  }

  void CopyPixels(const void* input, int64_t row, Range pixels, std::byte* padded) const {
    const WindowAxis& axis = spatial_.back();
    const int64_t pixel_bytes = channels_ * elements_.size();
    const int64_t source = SourceRow(row);
    const int64_t first = std::clamp(axis.pad_low, pixels.first, pixels.end());
    const int64_t last = source < 0 ? first : std::clamp(axis.pad_low + axis.input, first, pixels.end());
    std::byte* to = padded + row * padded_[spatial_.size()] * pixel_bytes;
    std::memset(to + pixels.first * pixel_bytes, 0, (first - pixels.first) * pixel_bytes);
    if (first < last) {
      std::memcpy(to + first * pixel_bytes,
                  elements_.At(input, (source * axis.input + first - axis.pad_low) * channels_),
                  (last - first) * pixel_bytes);
    }
    std::memset(to + last * pixel_bytes, 0, (pixels.end() - last) * pixel_bytes);
  }

  Elements elements_;
  WindowAxes spatial_;
  int64_t channels_;
  Dims padded_;
  Dims strides_;
  int64_t bytes_ = 0;
  int64_t offset_ = 0;
};

class WindowProduct : public ConvolutionMethod {
 public:
  WindowProduct(const PaddedInput& input, const MatMulShape& shape, const ConstantWeights& weights,
                const Workers& workers)
      : input_(input), product_(shape, weights, workers) {}

  ScratchSizes scratch_sizes() const override { return product_.scratch_sizes().After(input_.bytes()); }

  void Run(const Operands& operands, const Workers& workers) const override {
    Operands padded = operands;
    padded.left = input_.Prepare(operands.left, operands.scratch.shared, workers);
    padded.scratch = operands.scratch.After(input_.bytes());
    product_.Run(padded, workers);
  }

 private:
  PaddedInput input_;
  MatMul product_;
};

// The loops over the output's pixels and over a window's elements, with their strides in the input.
ProductAxes PixelAxes(const ConvolutionShape& shape, const Dims& strides) {
  ProductAxes axes = {{shape.batch, strides[0]}};
  for (size_t i = 0; i < shape.spatial.size(); ++i) {
    axes.push_back({shape.spatial[i].output(), shape.spatial[i].stride * strides[i + 1]});
  }
  return axes;
}

ProductAxes TapAxes(const ConvolutionShape& shape, const Dims& strides) {
  ProductAxes axes;
  for (size_t i = 0; i < shape.spatial.size(); ++i) {
    axes.push_back({shape.spatial[i].window, shape.spatial[i].window_dilation * strides[i + 1]});
  }
  axes.push_back({shape.in_channels / shape.groups, 1});
  return axes;
}

ProductAxes WithStrides(ProductAxes axes, int64_t ProductAxis::*array, const Dims& strides) {
  for (size_t i = 0; i < axes.size(); ++i) axes[i].*array = strides[i];
  return axes;
}

// For an array that is dense over `axes` and then over `channels`.
ProductAxes WithDenseStrides(const ProductAxes& axes, int64_t ProductAxis::*array, int64_t channels) {
  Dims dims;
  for (const ProductAxis& axis : axes) dims.push_back(axis.size);
  return WithStrides(axes, array, DenseStrides(dims + Dims{channels}));
}

}  // namespace

ConvolutionMethodPtr MakeWindowProduct(const ConvolutionPhase& phase, const ConstantWeights& weights,
                                       const Workers& workers) {
  const PaddedInput input(phase);
  const int64_t columns = phase.out_channels / phase.groups;
  const int64_t column_stride = phase.kernel_strides.back();
  const MatMulShape shape = {
      .dtype = phase.dtype,
      .batch = {{phase.groups, phase.in_channels / phase.groups, columns * column_stride, columns}},
      .rows = WithStrides(PixelAxes(phase, input.strides()), &ProductAxis::out, phase.out_strides),
      .depth = WithStrides(TapAxes(phase, input.strides()), &ProductAxis::right, phase.kernel_strides),
      .columns = columns,
      .right_column_stride = column_stride,
      .bias_per_batch = phase.groups > 1,
      .rows_per_left_scale = phase.scales_input ? phase.out_pixels() / phase.batch : 0};
  return std::make_shared<WindowProduct>(input, shape, weights, workers);
}

ConvolutionMethodPtr MakeFilterGradientProduct(const ConvolutionShape& shape, const Workers& workers) {
  const PaddedInput input(shape);
  const int64_t columns = shape.out_channels / shape.groups;
  const MatMulShape product = {
      .dtype = shape.dtype,
      .batch = {{shape.groups, shape.in_channels / shape.groups, columns, columns}},
      .rows = WithDenseStrides(TapAxes(shape, input.strides()), &ProductAxis::out, shape.out_channels),
      .depth = WithDenseStrides(PixelAxes(shape, input.strides()), &ProductAxis::right, shape.out_channels),
      .columns = columns,
      .bias_per_batch = shape.groups > 1};
  return std::make_shared<WindowProduct>(input, product, ConstantWeights(), workers);
}

}  // namespace millrace::cpu

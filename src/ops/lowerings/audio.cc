// The features that speech models take.

#include <bit>
#include <numbers>

#include "ops/op_context.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

using std::numbers::pi;

// In float64, since a log of the result follows, and the quiet bins beside a loud one would be rounding
// noise.
Value AudioSpectrogram(OpContext& op) {
  const Value input = op.Input("input", 2);
  const int64_t size = op.attr("window_size").Int();
  const int64_t stride = op.attr("stride").Int();
  Require(size >= 2 && size <= INT32_MAX && stride >= 1,
          "window_size must be at least 2 and stride at least 1, got {} and {}", size, stride);
  const auto length = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  const int64_t frames = input.dim(0) < size ? 0 : (input.dim(0) - size) / stride + 1;
  Builder& builder = op.builder();
  if (frames == 0) return builder.Zeros(DType::kF32, {input.dim(1), 0, length / 2 + 1});

  const Value positions = builder.Iota(DType::kI64, {frames, 1}) * stride + builder.Iota(DType::kI64, {size});
  const Value framed = Cast(Gather(Transpose(input, {1, 0}), positions, 1), DType::kF64);
  const Value hann =
      0.5 - 0.5 * Cos(builder.Iota(DType::kF64, {size}) * (2 * pi / static_cast<double>(size)));
  const Value spectrum = Fft(PadAxis(framed * hann, 0, -1, 0, length - size), FftKind::kReal);
  const Value power = Cast(Real(spectrum) * Real(spectrum) + Imag(spectrum) * Imag(spectrum), DType::kF32);
  return op.attr("magnitude_squared").Bool() ? power : Sqrt(power);
}

double Mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

// [bins, bands]: triangles evenly spaced in mels, each reaching to its neighbours' peaks.
Tensor MelWeights(int64_t bins, int64_t bands, double sample_rate, double lowest, double highest) {
  Require(bins >= 2 && sample_rate > 0,
          "a spectrogram needs 2 bins or more and a positive rate, got {} and {}", bins, sample_rate);
  Require(lowest >= 0 && lowest < highest, "the frequency limits must rise from 0 or more, got {} and {}",
          lowest, highest);
  const Tensor weights = Tensor::Zeros(DType::kF32, {bins, bands});
  const double hertz_per_bin = 0.5 * sample_rate / static_cast<double>(bins - 1);
  const double spacing = (Mel(highest) - Mel(lowest)) / static_cast<double>(bands + 1);
  for (int64_t bin = 0; bin < bins; ++bin) {
    const auto at = static_cast<double>(bin);
    if (at < std::floor(1.5 + lowest / hertz_per_bin) || at > highest / hertz_per_bin) continue;
    const double position = (Mel(at * hertz_per_bin) - Mel(lowest)) / spacing;
    for (int64_t band = 0; band < bands; ++band) {
      const double distance = std::abs(position - static_cast<double>(band + 1));
      weights.data<float>()[bin * bands + band] = static_cast<float>(std::max(0.0, 1 - distance));
    }
  }
  return weights;
}

// [bands, coefficients]: the first rows of a DCT-II.
Value CosineBasis(Builder& builder, int64_t bands, int64_t coefficients) {
  const auto size = static_cast<double>(bands);
  const Value angles =
      (builder.Iota(DType::kF64, {bands, 1}) + 0.5) * builder.Iota(DType::kF64, {coefficients}) * (pi / size);
  return Cast(Cos(angles) * std::sqrt(2 / size), DType::kF32);
}

Value Mfcc(OpContext& op) {
  constexpr double kQuietest = 1e-12;
  const Value power = op.Input("spectrogram", 3);
  const int64_t bands = op.attr("filterbank_channel_count").Int();
  const int64_t coefficients = op.attr("dct_coefficient_count").Int();
  Require(coefficients >= 1 && coefficients <= bands,
          "dct_coefficient_count must be from 1 to filterbank_channel_count, {}, got {}", bands,
          coefficients);
  const Tensor weights =
      MelWeights(power.dim(2), bands, op.Known(op.Input("sample_rate", 0)).DoubleAt(0),
                 op.attr("lower_frequency_limit").Float(), op.attr("upper_frequency_limit").Float());
  const Value loudness = Log(Maximum(MatMul(Sqrt(power), op.builder().Constant(weights)), kQuietest));
  return MatMul(loudness, CosineBasis(op.builder(), bands, coefficients));
}

// The sample rate is rarely known before a run, and the shape does not depend on it.
void MfccShape(ShapeContext& op) {
  const PartialShape& input = op.Input("spectrogram").shape;
  const int64_t coefficients = op.attr("dct_coefficient_count").Int();
  if (input && coefficients > 0) op.Output(0).shape = input->sub(0, 2) + Dims{coefficients};
}

const Registration kOps([](Registry& r) {
  r.Lower("AudioSpectrogram", AudioSpectrogram);
  r.Lower("Mfcc", Mfcc).HostMemory({"sample_rate"}).Shape(MfccShape);
});

}  // namespace
}  // namespace millrace::ops

#include <cmath>
#include <numeric>

#include "cli/conversion.h"
#include "cli/input.h"
#include "cli/printing.h"
#include "ops/media/wav.h"

namespace millrace::cli {
namespace {

Tensor MeanOfChannels(const Tensor& samples) {
  const int64_t channels = samples.dim(1);
  const Tensor mono(DType::kF32, {samples.dim(0)});
  const float* frame = samples.data<float>();
  for (float& sample : mono.values<float>()) {
    sample = std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels);
    frame += channels;
  }
  return mono;
}

// [frames, channels] in the first layout that the input takes.
Tensor Fit(const Tensor& samples, const PartialShape& shape) {
  if (!shape) return samples;
  const int64_t frames = samples.dim(0);
  const int64_t channels = samples.dim(1);
  // Two open sizes are far more often a batch of waves than frames and channels.
  const bool is_batch = *shape == Dims(2, kUnknownDim);
  for (const Dims& dims : {Dims{frames, channels}, Dims{1, frames, channels}}) {
    if (!is_batch && AreCompatible(shape, dims)) return samples.Reshaped(dims);
  }
  for (const Dims& dims :
       {Dims{frames}, Dims{1, frames}, Dims{frames, 1}, Dims{1, frames, 1}, Dims{1, 1, frames}}) {
    if (AreCompatible(shape, dims)) return MeanOfChannels(samples).Reshaped(dims);
  }
  Fail(Code::kInvalidArgument, "it takes shape {}, but the sound has {} frames of {} channels",
       ShapeText(shape), frames, channels);
}

}  // namespace

Input ReadSound(std::string_view bytes, DType dtype, const PartialShape& shape) {
  Require(kInexact.Has(dtype) || dtype == DType::kI16, "it takes {}, and a sound is read as floats or int16",
          dtype);
  const ops::Audio audio = ops::DecodeWav(bytes);
  const Tensor fitted = Fit(audio.samples, shape);
  if (dtype == DType::kI16) {
    for (float& sample : fitted.values<float>())
      sample = std::clamp(std::round(sample * 0x1p15F), -0x1p15F, 0x1p15F - 1);
  }
  const bool is_mixed = fitted.size() != audio.samples.size();
  return {
      Converted(fitted, dtype),
      fmt::format("{} Hz, from {}{}", audio.sample_rate, dtype == DType::kI16 ? "-32768 to 32767" : "-1 to 1",
                  is_mixed ? fmt::format(", the mean of {} channels", audio.samples.dim(1)) : "")};
}

}  // namespace millrace::cli

// Ops that read and write WAV data.

#include "ops/host_context.h"
#include "ops/media/wav.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"

namespace millrace::ops {
namespace {

// Frames and channels, where -1 leaves them as the data has them.
Dims DesiredDims(const NodeView& op) {
  const Dims dims = {op.attr("desired_samples").Int(), op.attr("desired_channels").Int()};
  Require(dims[0] >= -1 && dims[1] >= -1, "desired_samples and desired_channels must be -1 or more, got {}",
          dims);
  return dims;
}

// Missing frames are silent, and missing channels repeat the last.
std::vector<Tensor> DecodeWavOp(HostContext& op) {
  const Audio audio = DecodeWav(op.Input("contents", 0).item<TString>());
  const Dims& found = audio.samples.dims();
  Dims dims = DesiredDims(op);
  for (const int axis : {0, 1}) dims[axis] = dims[axis] == -1 ? found[axis] : dims[axis];
  const Tensor rate = Tensor::Scalar(audio.sample_rate);
  if (dims == found) return {audio.samples, rate};
  const Tensor fitted = Tensor::Zeros(DType::kF32, dims);
  const float* frame = audio.samples.data<float>();
  float* next = fitted.data<float>();
  for (int64_t i = 0; i < std::min(dims[0], found[0]); ++i, frame += found[1]) {
    for (int64_t channel = 0; channel < dims[1]; ++channel) *next++ = frame[std::min(channel, found[1] - 1)];
  }
  return {fitted, rate};
}

void DecodeWavShapes(ShapeContext& op) {
  op.Output(0).shape = DesiredDims(op);
  op.Output(1).shape = Dims();
}

Tensor EncodeWavOp(HostContext& op) {
  return Tensor::String(EncodeWav({op.Input("audio", 2), op.Input("sample_rate", 0).item<int32_t>()}));
}

const Registration kOps([](Registry& r) {
  r.Host("DecodeWav", DecodeWavOp).Shape(DecodeWavShapes);
  r.Host("EncodeWav", EncodeWavOp).Shape(ScalarShape);
});

}  // namespace
}  // namespace millrace::ops

// Fourier transforms over the last one to three axes, as one transform per axis.

#include "ops/op_context.h"
#include "ops/registry.h"

namespace millrace::ops {
namespace {

Value Signal(const OpContext& op, int axes) {
  const Value x = op.Input("input");
  Require(x.rank() >= axes, "input must have rank {} or more, got shape {}", axes, x.partial_dims());
  Require(RealPartType(x.dtype()) == RealPartType(op.output_dtype()), "a transform of {} cannot give {}",
          x.dtype(), op.output_dtype());
  return x;
}

// Along the axes in [first, last), which count from the end.
Value Transform(Value x, FftKind kind, int first, int last) {
  for (int axis = first; axis < last; ++axis) x = MoveAxis(Fft(MoveAxis(x, axis, -1), kind), -1, axis);
  return x;
}

template <FftKind kKind, int kAxes>
Value ComplexFft(OpContext& op) {
  return Transform(Signal(op, kAxes), kKind, -kAxes, 0);
}

Dims FftLengths(const OpContext& op, int axes) {
  const Dims lengths = op.Known(op.Input("fft_length", 1)).ToInts();
  Require(std::ssize(lengths) == axes, "fft_length must have {} elements, got {}", axes, lengths);
  ElementCount(lengths);
  return lengths;
}

// A real signal's spectrum is symmetric, so only its first half is stored.
Dims SpectrumSizes(Dims lengths) {
  if (lengths.back() > 0) lengths.back() = lengths.back() / 2 + 1;
  return lengths;
}

Dims WithLast(const Dims& dims, const Dims& sizes) { return dims.sub(0, dims.size() - sizes.size()) + sizes; }

// Crops the last axes to `sizes`. An empty axis stands for zeros, whose transform is not worth computing.
Value Cropped(Value x, const Dims& sizes) {
  const Dims& dims = x.partial_dims();
  const Dims wanted = WithLast(dims, sizes);
  for (size_t i = 0; i < dims.size(); ++i) {
    Require(dims[i] <= 0 || dims[i] >= wanted[i], "fft_length needs an input of shape {} or more, got {}",
            wanted, dims);
  }
  return Contains(dims, 0) ? x : Slice(x, Dims(dims.size()), wanted);
}

Value Zeros(const OpContext& op, Value x, const Dims& sizes) {
  return op.builder().Zeros(op.output_dtype(), WithLast(x.partial_dims(), sizes));
}

template <int kAxes>
Value RealFft(OpContext& op) {
  const Dims lengths = FftLengths(op, kAxes);
  const Value x = Cropped(Signal(op, kAxes), lengths);
  if (Contains(x.partial_dims(), 0)) return Zeros(op, x, SpectrumSizes(lengths));
  return Transform(Fft(x, FftKind::kReal), FftKind::kForward, -kAxes, -1);
}

template <int kAxes>
Value InverseRealFft(OpContext& op) {
  const Dims lengths = FftLengths(op, kAxes);
  const Value spectrum = Cropped(Signal(op, kAxes), SpectrumSizes(lengths));
  if (Contains(spectrum.partial_dims(), 0)) return Zeros(op, spectrum, lengths);
  return Fft(Transform(spectrum, FftKind::kInverse, -kAxes, -1), FftKind::kInverseReal, lengths.back());
}

const Registration kOps([](Registry& r) {
  using enum FftKind;
  r.Lower({"FFT", "BatchFFT"}, ComplexFft<kForward, 1>);
  r.Lower({"FFT2D", "BatchFFT2D"}, ComplexFft<kForward, 2>);
  r.Lower({"FFT3D", "BatchFFT3D"}, ComplexFft<kForward, 3>);
  r.Lower({"IFFT", "BatchIFFT"}, ComplexFft<kInverse, 1>);
  r.Lower({"IFFT2D", "BatchIFFT2D"}, ComplexFft<kInverse, 2>);
  r.Lower({"IFFT3D", "BatchIFFT3D"}, ComplexFft<kInverse, 3>);
  r.Lower("RFFT", RealFft<1>).HostMemory({"fft_length"});
  r.Lower("RFFT2D", RealFft<2>).HostMemory({"fft_length"});
  r.Lower("RFFT3D", RealFft<3>).HostMemory({"fft_length"});
  r.Lower("IRFFT", InverseRealFft<1>).HostMemory({"fft_length"});
  r.Lower("IRFFT2D", InverseRealFft<2>).HostMemory({"fft_length"});
  r.Lower("IRFFT3D", InverseRealFft<3>).HostMemory({"fft_length"});
});

}  // namespace
}  // namespace millrace::ops

#include "cpu_linear/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <mutex>

namespace millrace::cpu {
namespace {

Buffer GuardedBytes(size_t bytes, bool at_end) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  const size_t inner = RoundUp(bytes, page);
  auto* start =
      static_cast<std::byte*>(mmap(nullptr, inner + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + page, inner, PROT_READ | PROT_WRITE);
  // All ones is NaN, so whatever is used before it is written shows.
  std::memset(start + page, 0xff, inner);
  const auto unmap = [](void*, size_t size, void* mapping) {
    munmap(mapping, RoundUp(size, page) + 2 * page);
  };
  return Buffer::Adopt(start + page + (at_end ? inner - bytes : 0), bytes, unmap, start);
}

Dims SizesOf(const WindowAxes& axes, int64_t (*size)(const WindowAxis&)) {
  Dims sizes;
  for (const WindowAxis& axis : axes) sizes.push_back(size(axis));
  return sizes;
}
Dims Outputs(const WindowAxes& axes) {
  return SizesOf(axes, [](const WindowAxis& axis) { return axis.output(); });
}
Dims Windows(const WindowAxes& axes) {
  return SizesOf(axes, [](const WindowAxis& axis) { return axis.window; });
}

}  // namespace

Tensor Guarded(DType dtype, const std::vector<double>& values, bool at_end) {
  const Tensor plain = Tensor::FromDoubles(dtype, {std::ssize(values)}, values);
  Tensor guarded(dtype, plain.dims(), GuardedBytes(plain.byte_size(), at_end));
  guarded.CopyFrom(0, plain, 0, plain.size());
  return guarded;
}

void ExpectValues(const Tensor& actual, const std::vector<double>& expected, double tolerance) {
  const Tensor wanted = Tensor::FromDoubles(actual.dtype(), actual.dims(), expected).ConvertedTo(DType::kF64);
  const Tensor widened = actual.ConvertedTo(DType::kF64);
  const double* want = wanted.data<double>();
  const double* got = widened.data<double>();
  for (int64_t i = 0, size = actual.size(); i < size; ++i) {
    if (got[i] == want[i] || std::abs(got[i] - want[i]) <= tolerance ||
        (std::isnan(got[i]) && std::isnan(want[i])))
      continue;
    FAIL() << ToString(actual.dtype()) << " element " << i << " of " << size << " is " << got[i] << ", not "
           << want[i];
  }
}

int64_t InputSize(const WindowAxes& axes) {
  return ElementCount(SizesOf(axes, [](const WindowAxis& axis) { return axis.input; }));
}
int64_t OutputSize(const WindowAxes& axes) { return ElementCount(Outputs(axes)); }
int64_t WindowSize(const WindowAxes& axes) { return ElementCount(Windows(axes)); }

void ForEachTap(const WindowAxes& axes, const std::function<void(int64_t, int64_t, int64_t)>& body) {
  const Dims outputs = Outputs(axes);
  const Dims windows = Windows(axes);
  Dims position(axes.size());
  Dims offset(axes.size());
  const int64_t taps = WindowSize(axes);
  for (int64_t out = 0, count = OutputSize(axes); out < count; ++out, NextIndex(position, outputs)) {
    for (int64_t tap = 0; tap < taps; ++tap, NextIndex(offset, windows)) {
      int64_t source = 0;
      for (size_t i = 0; i < axes.size() && source >= 0; ++i) {
        const WindowAxis& axis = axes[i];
        const int64_t at = position[i] * axis.stride + offset[i] * axis.window_dilation - axis.pad_low;
        const bool inside = at >= 0 && at % axis.input_dilation == 0 && at / axis.input_dilation < axis.input;
        source = inside ? source * axis.input + at / axis.input_dilation : -1;
      }
      if (source >= 0) body(out, tap, source);
    }
  }
}

std::vector<double> Convolve(const ConvolutionShape& shape, const std::vector<double>& input,
                             const std::vector<double>& kernel) {
  const int64_t ins = shape.in_channels / shape.groups;
  const int64_t outs = shape.out_channels / shape.groups;
  const WindowAxes axes = WindowAxes{{.input = shape.batch}} + shape.spatial;
  std::vector<double> sums(OutputSize(axes) * shape.out_channels);
  ForEachTap(axes, [&](int64_t out, int64_t tap, int64_t source) {
    double* pixel = sums.data() + out * shape.out_channels;
    for (int64_t c = 0; c < shape.in_channels; ++c) {
      const double value = input[source * shape.in_channels + c];
      const double* weights = kernel.data() + (tap * ins + c % ins) * shape.out_channels;
      for (int64_t o = c / ins * outs, end = o + outs; o < end; ++o) pixel[o] += value * weights[o];
    }
  });
  return sums;
}

WindowAxis OnEachTarget::RandomAxis(int64_t most_input) {
  return {.input = OneIn(40) ? 0 : Between(1, most_input),
          .window = Between(1, 4),
          .stride = OneIn(2) ? 1 : Between(2, 3),
          .pad_low = Between(-1, 3),
          .pad_high = Between(-1, 3),
          .window_dilation = OneIn(4) ? Between(2, 3) : 1,
          .input_dilation = OneIn(4) ? Between(2, 4) : 1};
}

std::vector<double> OnEachTarget::Integers(int64_t count) {
  std::vector<double> values(count);
  for (double& value : values) value = static_cast<double>(Between(-4, 4));
  return values;
}

std::vector<double> OnEachTarget::Fractions(int64_t count) {
  std::vector<double> values(count);
  for (double& value : values) value = static_cast<double>(Between(-(1 << 23), 1 << 23)) / (1 << 23);
  return values;
}

void OnEachTarget::Check(const Problem& problem, const Preparer& prepare) {
  CheckOnce(problem, prepare, false);
  if (problem.may_be_constant) CheckOnce(problem, prepare, true);
}

void OnEachTarget::CheckOnce(const Problem& problem, const Preparer& prepare, bool constant) {
  SCOPED_TRACE(constant ? "constant weights" : "run-time weights");
  const DType dtype = problem.dtype;
  const auto size = std::ssize(problem.sums);
  const bool at_end = !OneIn(4);
  const bool scales = constant && IsFloat(dtype) && OneIn(2);
  const bool clamps = IsFloat(dtype) && OneIn(3);
  const bool in_place = OneIn(2);
  const std::vector<double> bias = Integers(OneIn(2) ? problem.channels : 0);
  const std::vector<double> residual = Integers(OneIn(2) ? size : 0);
  std::vector<double> scale(problem.channels, 1);
  for (double& factor : scale) factor = !scales ? 1 : OneIn(2) ? -1 : 0.5;

  std::vector<double> expected = problem.sums;
  double largest = 0;
  for (int64_t i = 0; i < size; ++i) {
    if (std::isfinite(expected[i])) largest = std::max(largest, std::abs(expected[i]));
    expected[i] = expected[i] * scale[i % problem.channels] +
                  (bias.empty() ? 0 : bias[i % problem.channels]) + (residual.empty() ? 0 : residual[i]);
    if (clamps) expected[i] = std::clamp(expected[i], -3.0, 20.0);
  }

  const Tensor left = Guarded(dtype, problem.left, at_end);
  const Tensor right = Guarded(dtype, problem.right, at_end);
  const Tensor left_scale = Guarded(dtype, problem.left_scale, at_end);
  const Tensor bias_tensor = Guarded(dtype, bias, at_end);
  const Tensor residual_tensor = Guarded(dtype, residual, at_end);
  ConstantWeights weights;
  if (constant) weights = {right, problem.right_offset, scales ? Guarded(dtype, scale) : Tensor()};

  Tensor first_result;
  for (const int workers : {1, 3}) {
    const Kernel kernel = prepare(weights, Workers(workers));
    const Buffer scratch = GuardedBytes(kernel.scratch.Bytes(workers), true);
    const Tensor out =
        Guarded(dtype, in_place && !residual.empty() ? residual : std::vector<double>(size, 77), at_end);
    // The callback takes a copy, which is right only if each element is announced, and after it is final.
    const Tensor seen = Tensor::Zeros(dtype, {size});
    std::atomic<int64_t> announced = 0;
    const auto copy = [&](const OutputBlock& block) {
      EXPECT_EQ(block.data, out.bytes() + block.first * ElementSize(dtype));
      EXPECT_LT(block.worker, workers);
      for (int64_t at = block.first, r = 0; r < block.rows; ++r, at += block.row_stride)
        seen.CopyFrom(at, out, at, block.columns);
      announced += block.rows * block.columns;
    };
    const BlockCallback on_block = copy;
    Epilogue epilogue = {.bias = bias.empty() ? nullptr : bias_tensor.bytes(), .on_block = &on_block};
    if (!residual.empty()) epilogue.residual = in_place ? out.bytes() : residual_tensor.bytes();
    if (clamps) epilogue = {epilogue.bias, epilogue.residual, -3, 20, &on_block};
    kernel.run({left.bytes(), constant ? nullptr : right.bytes() + problem.right_offset * ElementSize(dtype),
                out.bytes(), Scratch::In(scratch.data(), kernel.scratch), epilogue, left_scale.bytes()});

    EXPECT_EQ(announced, size);
    EXPECT_TRUE(Identical(seen, out));
    if (first_result) {
      EXPECT_TRUE(Identical(out, first_result)) << "the count of workers changed the result";
    } else {
      ExpectValues(out, expected, problem.tolerance * largest);
      first_result = out;
    }
  }
}

}  // namespace millrace::cpu

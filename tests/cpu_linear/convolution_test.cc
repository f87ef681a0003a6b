#include "cpu/linear/convolution.h"

#include <cmath>

#include "cpu_linear/harness.h"

namespace millrace::cpu {
namespace {

std::string Describe(const ConvolutionShape& shape) {
  std::string text = fmt::format("batch {}, {} to {} channels in {} groups", shape.batch, shape.in_channels,
                                 shape.out_channels, shape.groups);
  for (const WindowAxis& a : shape.spatial) {
    text += " " + ToString(Dims{a.input, a.window, a.stride, a.pad_low, a.pad_high, a.window_dilation,
                                a.input_dilation});
  }
  return text;
}

WindowAxis Same(int64_t input, int64_t window, int64_t stride = 1) {
  return {input, window, stride, window / 2, window / 2};
}

class ConvolutionTest : public OnEachTarget {
 protected:
  Problem ProblemFor(const ConvolutionShape& shape) {
    const auto values = [&](int64_t count) {
      return shape.dtype == DType::kF32 ? Fractions(count) : Integers(count);
    };
    return {
        .dtype = shape.dtype,
        .left = values(shape.batch * InputSize(shape.spatial) * shape.in_channels),
        .right = values(WindowSize(shape.spatial) * shape.in_channels / shape.groups * shape.out_channels),
        .channels = shape.out_channels,
        .tolerance = shape.dtype == DType::kF32 ? 1e-5 : 0};
  }

  void CheckShape(const ConvolutionShape& shape) {
    SCOPED_TRACE(Describe(shape));
    Problem problem = ProblemFor(shape);
    problem.sums = Convolve(shape, problem.left, problem.right);
    Check(problem, PreparerOf<Convolution>(shape));
  }

  ConvolutionShape RandomShape() {
    ConvolutionShape shape = {.dtype = OneIn(2)   ? DType::kF32
                                       : OneIn(2) ? DType::kF64
                                                  : DType::kI32,
                              .batch = OneIn(30) ? 0 : Between(1, 2)};
    const int64_t rank = Between(1, 3);
    for (int64_t i = 0; i < rank; ++i)
      shape.spatial.push_back(RandomAxis(rank == 1 ? 40 : rank == 2 ? 8 : 3));
    const bool depthwise = OneIn(3);
    shape.groups = depthwise ? Between(2, 20) : OneIn(4) ? 2 : 1;
    shape.in_channels = shape.groups * (depthwise ? 1 : Between(0, 18));
    shape.out_channels = shape.groups * Between(1, depthwise || OneIn(3) ? 3 : 20);
    return shape;
  }
};
MILLRACE_ON_EACH_TARGET(ConvolutionTest);

TEST_P(ConvolutionTest, RandomShapes) {
  for (int i = 0; i < 150 && !HasFailure(); ++i) CheckShape(RandomShape());
}

TEST_P(ConvolutionTest, DepthwiseOnLongRowsOfFewChannels) {
  for (int i = 0; i < 16 && !HasFailure(); ++i) {
    const int64_t channels = 1 + i % 4;
    const WindowAxis along = {.input = Between(40, 130),
                              .window = Between(1, 5),
                              .pad_low = Between(-1, 6),
                              .pad_high = Between(-1, 6),
                              .window_dilation = Between(1, 2),
                              .input_dilation = OneIn(5) ? 2 : 1};
    CheckShape({DType::kF32, 1, {Same(3, 3, 1), along}, channels, channels, channels});
  }
}

TEST_P(ConvolutionTest, CommonDepthwiseWindows) {
  for (const int64_t window : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      // Tiles of 7 and of 8 pixels, on part of a vector and on whole ones with a part left over.
      for (const int64_t outputs : {27, 30}) {
        for (const int64_t channels : {Between(2, 7), Between(17, 40)}) {
          const WindowAxes axes = {Same(5, window, stride), Same(outputs * stride, window, stride)};
          CheckShape({DType::kF32, 1, axes, channels, channels, channels});
        }
      }
    }
  }
}

TEST_P(ConvolutionTest, LongRowsAndNarrowOutputs) {
  CheckShape({DType::kF32, 1, {Same(1, 1), Same(5000, 33, 2)}, 1, 1});
  CheckShape({DType::kF32, 1, {Same(3000, 3), Same(1, 1)}, 8, 8, 8});
  CheckShape({DType::kF32, 1, {Same(12, 7), Same(20, 3)}, 33, 2});
  CheckShape({DType::kF32, 1, {Same(30, 7, 2), Same(30, 7, 2)}, 3, 32});
  CheckShape({DType::kF32, 2, {{40, 38}, {40, 38}}, 8, 5});
}

TEST_P(ConvolutionTest, ShapesThatSuitWinograd) {
  CheckShape({DType::kF32, 1, {Same(23, 3), Same(38, 3)}, 33, 35});
  CheckShape({DType::kF32, 3, {{9, 3}, {10, 3, 1, 2, -1}}, 32, 80});
  CheckShape({DType::kF32, 1, {Same(6, 3), Same(10, 3)}, 70, 130});
}

TEST_P(ConvolutionTest, AnInfinityReachesOnlyTheWindowsThatHoldIt) {
  const ConvolutionShape shape = {DType::kF32, 1, {Same(18, 3), Same(23, 3)}, 70, 36};
  Problem problem = ProblemFor(shape);
  problem.left[100 * 70 + 5] = HUGE_VAL;
  problem.left.back() = NAN;
  problem.sums = Convolve(shape, problem.left, problem.right);
  for (int i = 0; i < 2; ++i) Check(problem, PreparerOf<Convolution>(shape));
}

TEST_P(ConvolutionTest, ReadsAReversedAndTransposedKernelInPlace) {
  for (const int64_t dilation : {1, 2}) {
    constexpr int64_t kIn = 32, kOut = 21;
    const WindowAxis axis = {
        .input = 11, .window = 3, .pad_low = 2, .pad_high = 2, .input_dilation = dilation};
    ConvolutionShape shape = {DType::kF32, 2, {axis, axis}, kIn, kOut};
    Problem problem = ProblemFor(shape);
    problem.sums = Convolve(shape, problem.left, problem.right);
    const std::vector<double> dense = problem.right;
    for (size_t i = 0; i < dense.size(); ++i) {
      problem.right[((8 - i / (kIn * kOut)) * kOut + i % kOut) * kIn + i / kOut % kIn] = dense[i];
    }
    problem.right_offset = 8 * kIn * kOut;
    shape.kernel_strides = {-3 * kIn * kOut, -kIn * kOut, 1, kIn};
    Check(problem, PreparerOf<Convolution>(shape));
  }
}

TEST_P(ConvolutionTest, ScalesTheInputOfEachImage) {
  const ConvolutionShape shape = {DType::kF32, 2, {{5}, {7}}, 19, 24, 1, {}, true};
  Problem problem = ProblemFor(shape);
  problem.left_scale = Integers(2 * 19);
  std::vector<double> scaled = problem.left;
  for (size_t i = 0; i < scaled.size(); ++i) scaled[i] *= problem.left_scale[i / (35 * 19) * 19 + i % 19];
  problem.sums = Convolve(shape, scaled, problem.right);
  Check(problem, PreparerOf<Convolution>(shape));
}

TEST_P(ConvolutionTest, FilterGradients) {
  for (int i = 0; i < 60 && !HasFailure(); ++i) {
    ConvolutionShape shape =
        i > 1 ? RandomShape() : ConvolutionShape{DType::kF32,     8,  {Same(20, 3), Same(20, 3)},
                                                 i == 0 ? 2 : 20, 20, i == 0 ? 1 : 20};
    for (WindowAxis& axis : shape.spatial) axis.input_dilation = 1;
    SCOPED_TRACE(Describe(shape));
    Problem problem = ProblemFor(shape);
    problem.may_be_constant = false;
    problem.sums.resize(problem.right.size());
    problem.right = Integers(shape.batch * OutputSize(shape.spatial) * shape.out_channels);
    const int64_t ins = shape.in_channels / shape.groups;
    const int64_t outs = shape.out_channels / shape.groups;
    ForEachTap(
        WindowAxes{{.input = shape.batch}} + shape.spatial, [&](int64_t out, int64_t tap, int64_t source) {
          for (int64_t c = 0; c < shape.in_channels; ++c) {
            for (int64_t o = c / ins * outs; o < (c / ins + 1) * outs; ++o) {
              problem.sums[(tap * ins + c % ins) * shape.out_channels + o] +=
                  problem.left[source * shape.in_channels + c] * problem.right[out * shape.out_channels + o];
            }
          }
        });
    Check(problem, [&](const ConstantWeights&, const Workers& workers) {
      const FilterGradient gradient(shape, workers);
      return Kernel{gradient.scratch_sizes(),
                    [=](const Operands& operands) { gradient.Run(operands, workers); }};
    });
  }
}

}  // namespace
}  // namespace millrace::cpu

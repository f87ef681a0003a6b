#include "cpu/linear/chain.h"

#include "cpu_linear/harness.h"

namespace millrace::cpu {
namespace {

class ChainTest : public OnEachTarget {
 protected:
  // Makes a stage, and takes `values` through it. Its callback will add each element's position modulo 3.
  ChainStage Stage(const ConvolutionShape& shape, std::vector<double>& values) {
    const std::vector<double> kernel =
        Integers(WindowSize(shape.spatial) * shape.in_channels / shape.groups * shape.out_channels);
    values = Convolve(shape, values, kernel);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = std::max(values[i], -5.0) + static_cast<double>(i % 3);
    return {shape, {Guarded(DType::kF32, kernel)}};
  }
};
MILLRACE_ON_EACH_TARGET(ChainTest);

TEST_P(ChainTest, MatchesItsStagesOneAfterTheOther) {
  const auto add_positions = [](const OutputBlock& block) {
    for (int64_t i = 0; i < block.rows * block.columns; ++i) {
      const int64_t at = i / block.columns * block.row_stride + i % block.columns;
      static_cast<float*>(block.data)[at] += static_cast<float>((block.first + at) % 3);
    }
  };
  const BlockCallback on_block = add_positions;
  const Epilogue epilogue = {.min = -5, .on_block = &on_block};
  for (int i = 0; i < 30 && !HasFailure(); ++i) {
    const auto axis = [&] {
      return WindowAxis{Between(7, 16), Between(1, 5), Between(1, 3), Between(-1, 3), Between(-1, 3)};
    };
    const WindowAxes spatial = {axis(), axis()};
    const int64_t batch = Between(1, 2), wide = Between(2, 36);
    const int64_t narrow = i % 3 == 0 ? wide : Between(1, 9);
    std::vector<double> values = Integers(batch * InputSize(spatial) * narrow);
    const Tensor input = Guarded(DType::kF32, values);

    ChainStages stages;
    if (i % 3 != 0)
      stages.expand =
          Stage({DType::kF32, batch, {{spatial[0].input}, {spatial[1].input}}, narrow, wide}, values);
    stages.depthwise = Stage({DType::kF32, batch, spatial, wide, wide, wide}, values);
    if (i % 3 != 1)
      stages.project = Stage(
          {DType::kF32, batch, {{spatial[0].output()}, {spatial[1].output()}}, wide, Between(1, 20)}, values);

    const Workers workers(i % 2 == 0 ? 1 : 3);
    const ConvolutionChain chain(stages, workers);
    const ScratchSizes sizes = chain.scratch_sizes();
    const Tensor scratch = Guarded(DType::kU8, std::vector<double>(sizes.Bytes(workers.count()), 255));
    const Tensor out = Guarded(DType::kF32, std::vector<double>(values.size(), 77));
    chain.Run(input.bytes(), out.bytes(), Scratch::In(scratch.bytes(), sizes), {epilogue, epilogue, epilogue},
              workers);
    ExpectValues(out, values);
  }
}

}  // namespace
}  // namespace millrace::cpu

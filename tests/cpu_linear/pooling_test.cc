#include "cpu/linear/pooling.h"

#include <cmath>

#include "cpu_linear/harness.h"

namespace millrace::cpu {
namespace {

class PoolingTest : public OnEachTarget {
 protected:
  PoolingShape RandomShape(PoolKind kind) {
    constexpr DType kOthers[] = {DType::kF64, DType::kI8, DType::kI32, DType::kI64};
    PoolingShape shape = {OneIn(3) ? kOthers[Between(0, 3)] : DType::kF32, kind};
    if (OneIn(8)) return {shape.dtype, kind, {{2}, {5, 2, 2}, {6, 2, Between(1, 2), 1}, {Between(2, 40)}}};
    const int64_t rank = Between(0, 3);
    for (int64_t i = 0; i < rank; ++i)
      shape.axes.push_back(OneIn(4) ? WindowAxis{Between(1, 3)} : RandomAxis(rank == 3 ? 3 : 9));
    if (!OneIn(4)) shape.axes.push_back({Between(0, rank == 3 ? 10 : 40)});
    return shape;
  }

  std::vector<double> RandomInput(const PoolingShape& shape) {
    std::vector<double> input = Integers(InputSize(shape.axes));
    if (IsFloat(shape.dtype) && !input.empty()) input[Between(0, std::ssize(input) - 1)] = NAN;
    return input;
  }
};
MILLRACE_ON_EACH_TARGET(PoolingTest);

TEST_P(PoolingTest, ReducesRandomWindows) {
  for (int i = 0; i < 150 && !HasFailure(); ++i) {
    const PoolingShape shape = RandomShape(static_cast<PoolKind>(i % 3));
    const std::vector<double> input = RandomInput(shape);
    const std::vector<double> initial = Integers(1);
    std::vector<double> expected(OutputSize(shape.axes), initial[0]);
    ForEachTap(shape.axes, [&](int64_t out, int64_t, int64_t source) {
      const double value = input[source];
      double& total = expected[out];
      if (shape.kind == PoolKind::kAdd || std::isnan(value)) {
        total += value;
      } else {
        total = shape.kind == PoolKind::kMax ? std::max(total, value) : std::min(total, value);
      }
    });
    const Tensor out = Guarded(shape.dtype, std::vector<double>(expected.size(), 77));
    Pooling(shape).Run(Guarded(shape.dtype, input, i % 4 != 0).bytes(), Guarded(shape.dtype, initial).bytes(),
                       out.bytes(), Workers(3));
    ExpectValues(out, expected);
  }
}

TEST_P(PoolingTest, ScattersToTheFirstOfTheBest) {
  for (int i = 0; i < 100 && !HasFailure(); ++i) {
    const PoolingShape shape = RandomShape(i % 2 == 0 ? PoolKind::kMax : PoolKind::kMin);
    const std::vector<double> input = RandomInput(shape);
    const std::vector<double> source = Integers(OutputSize(shape.axes));
    const std::vector<double> initial = Integers(1);
    const double sign = shape.kind == PoolKind::kMax ? 1 : -1;
    std::vector<int64_t> choices(source.size(), -1);
    ForEachTap(shape.axes, [&](int64_t out, int64_t, int64_t at) {
      if (choices[out] < 0 || !(sign * input[choices[out]] >= sign * input[at])) choices[out] = at;
    });
    std::vector<double> expected(input.size(), initial[0]);
    for (size_t out = 0; out < source.size(); ++out) {
      if (choices[out] >= 0) expected[choices[out]] += source[out];
    }
    const Tensor out = Guarded(shape.dtype, std::vector<double>(expected.size(), 77));
    SelectAndScatter(shape).Run(Guarded(shape.dtype, input).bytes(), Guarded(shape.dtype, source).bytes(),
                                Guarded(shape.dtype, initial).bytes(), out.bytes(), Workers(3));
    ExpectValues(out, expected);
  }
}

}  // namespace
}  // namespace millrace::cpu

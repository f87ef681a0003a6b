#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <vector>

#include "base/workers.h"
#include "cpu/linear/convolution.h"
#include "cpu/target.h"

namespace millrace::cpu {

// Runs a suite once on each target that the machine has, with the same random numbers.
class OnEachTarget : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override { SelectTarget(GetParam()); }
  void TearDown() override { SelectTarget(saved_); }

  int64_t Between(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }
  bool OneIn(int64_t count) { return Between(1, count) == 1; }
  WindowAxis RandomAxis(int64_t most_input);

  // Small integers, so that sums are exact in every dtype and in any order.
  std::vector<double> Integers(int64_t count);
  std::vector<double> Fractions(int64_t count);

  // A product or convolution of dense output, with what the naive formula gives for it.
  struct Problem {
    DType dtype;
    std::vector<double> left;
    std::vector<double> right;
    int64_t right_offset = 0;
    std::vector<double> left_scale;
    std::vector<double> sums;
    int64_t channels = 1;  // The length of the bias; that of an output element is at its index modulo this.
    double tolerance = 0;  // As a share of the largest finite sum.
    bool may_be_constant = true;
  };
  struct Kernel {
    ScratchSizes scratch;
    std::function<void(const Operands&)> run;
  };
  using Preparer = std::function<Kernel(const ConstantWeights&, const Workers&)>;

  template <typename Class, typename Shape>
  static Preparer PreparerOf(const Shape& shape) {
    return [shape](const ConstantWeights& weights, const Workers& workers) {
      const Class kernel(shape, weights, workers);
      return Kernel{kernel.scratch_sizes(), [=](const Operands& operands) { kernel.Run(operands, workers); }};
    };
  }

  // Checks run-time and constant weights, each under a random epilogue, and that 1 and 3 workers agree.
  void Check(const Problem& problem, const Preparer& prepare);

 private:
  void CheckOnce(const Problem& problem, const Preparer& prepare, bool constant);

  Target saved_ = CurrentTarget();
  std::mt19937_64 random_{1};
};

#define MILLRACE_ON_EACH_TARGET(Suite)                                    \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(RunnableTargets()), \
                           [](const auto& info) { return std::string(TargetName(info.param)); })

// A tensor that touches an unreadable page: at its end, or at its start.
Tensor Guarded(DType dtype, const std::vector<double>& values, bool at_end = true);

void ExpectValues(const Tensor& actual, const std::vector<double>& expected, double tolerance = 0);

// Calls body(output pixel, tap, input pixel), as flat indices, for each tap that lies on the input.
void ForEachTap(const WindowAxes& axes, const std::function<void(int64_t, int64_t, int64_t)>& body);

int64_t InputSize(const WindowAxes& axes);
int64_t OutputSize(const WindowAxes& axes);
int64_t WindowSize(const WindowAxes& axes);

// The naive formula, for a dense kernel.
std::vector<double> Convolve(const ConvolutionShape& shape, const std::vector<double>& input,
                             const std::vector<double>& kernel);

}  // namespace millrace::cpu

#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "base/tensor.h"

namespace millrace::testing {

// An element may be off by absolute + relative * |expected|. With both at 0 even a zero's sign must match.
// Any NaN matches any other, and whatever is not a float is compared exactly.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

// Room for the rounding of a few operations on numbers near 1.
Tolerance ToleranceOf(DType dtype);

::testing::AssertionResult TensorsAgree(const Tensor& actual, const Tensor& expected, Tolerance tolerance);
inline ::testing::AssertionResult TensorsAgree(const Tensor& actual, const Tensor& expected) {
  return TensorsAgree(actual, expected, ToleranceOf(expected.dtype()));
}

// Literal("f32[2,2]", "{{1, 2}, {3, nan}}")
Tensor Literal(std::string_view type, std::string_view elements);

}  // namespace millrace::testing

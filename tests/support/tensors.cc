#include "support/tensors.h"

#include <cmath>

#include "ir/text.h"

namespace millrace::testing {
namespace {

bool Agree(double actual, double expected, Tolerance tolerance) {
  if (std::isnan(actual) || std::isnan(expected)) return std::isnan(actual) && std::isnan(expected);
  if (tolerance.relative == 0 && tolerance.absolute == 0) {
    return actual == expected && std::signbit(actual) == std::signbit(expected);
  }
  if (std::isinf(expected)) return actual == expected;
  return std::abs(actual - expected) <= tolerance.absolute + tolerance.relative * std::abs(expected);
}

// The error in either part of a complex number goes by the size of both.
bool Agree(Complex128 actual, Complex128 expected, Tolerance tolerance) {
  if (std::isfinite(std::abs(expected))) tolerance.absolute += tolerance.relative * std::abs(expected);
  return Agree(actual.real(), expected.real(), tolerance) && Agree(actual.imag(), expected.imag(), tolerance);
}

template <typename T>
int64_t FirstMismatch(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  const Tensor wide_actual = actual.ConvertedTo(kDTypeOf<T>);
  const Tensor wide_expected = expected.ConvertedTo(kDTypeOf<T>);
  const T* a = wide_actual.data<T>();
  const T* b = wide_expected.data<T>();
  int64_t index = 0;
  while (index < actual.size() && Agree(a[index], b[index], tolerance)) ++index;
  return index;
}

int64_t FirstMismatch(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (IsFloat(actual.dtype())) return FirstMismatch<double>(actual, expected, tolerance);
  if (IsComplex(actual.dtype())) return FirstMismatch<Complex128>(actual, expected, tolerance);
  const Tensor a = actual.Reshaped({actual.size()});
  const Tensor b = expected.Reshaped({actual.size()});
  int64_t index = 0;
  while (index < a.size() && Identical(a.Row(index), b.Row(index))) ++index;
  return index;
}

}  // namespace

Tolerance ToleranceOf(DType dtype) {
  switch (RealPartType(dtype)) {
    case DType::kBF16: return {1e-2, 1e-3};
    case DType::kF16: return {2e-3, 2e-4};
    case DType::kF32: return {1e-5, 1e-6};
    case DType::kF64: return {1e-12, 1e-13};
    default: return {};
  }
}

::testing::AssertionResult TensorsAgree(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.dtype() != expected.dtype() || actual.dims() != expected.dims()) {
    return ::testing::AssertionFailure() << fmt::format("got {}{}, expected {}{}", actual.dtype(),
                                                        actual.dims(), expected.dtype(), expected.dims());
  }
  const int64_t index =
      Identical(actual, expected) ? actual.size() : FirstMismatch(actual, expected, tolerance);
  if (index == actual.size()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << fmt::format("element {} of {}{} is {}, expected {} (within {} + {} of it)", index, actual.dtype(),
                        actual.dims(), ElementToString(actual, index), ElementToString(expected, index),
                        tolerance.absolute, tolerance.relative);
}

Tensor Literal(std::string_view type, std::string_view elements) {
  return ir::Parse(fmt::format("literal {{ x = {} constant({}) }}", type, elements))->results()[0]->literal;
}

}  // namespace millrace::testing

#pragma once

#include "cpu/linear/product_kernels.h"

namespace millrace::cpu {

// What ProductKernels does for complex numbers whose parts are T, given the kernels for T.
template <typename T>
struct ComplexKernels {
  static void Multiply(const ProductBlock& block, const ProductKernels& real);
  static void Dot(const ProductBlock& block);
  static void Pack(const PanelCopy& copy, const ProductKernels& real);

  static constexpr int64_t Lanes(const ProductKernels& real) { return (real.lanes + 1) / 2; }
};

}  // namespace millrace::cpu

#pragma once

#include "cpu/fusion/accesses.h"

namespace millrace::cpu {

// What a convolution or a reduce-window reads, once a pad before it has been folded into its window.
struct WindowedInput {
  const ir::Instruction* input = nullptr;
  ir::Window window;
  // A maximum that must start from zero: zeros were padded around elements that are not negative.
  bool starts_from_zero = false;
};
WindowedInput FoldPadding(const ir::Instruction& x, const Accesses& accesses);

// The number in every element of `x`, if it is a real constant that has only one.
std::optional<double> SplatNumber(const ir::Instruction* x, const Accesses& accesses);

}  // namespace millrace::cpu

#pragma once

#include <string_view>

// The functions that kernels call, in C++17 over the macros of a dialect. Each elementwise opcode is a
// function of its own name, with the meaning of ir/scalar.h.

namespace millrace::gpu {

std::string_view RealPrelude();
// Follows the other, in a source that names c64 or c128.
std::string_view ComplexPrelude();

}  // namespace millrace::gpu

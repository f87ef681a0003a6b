#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"
#include "ir/opcode.h"

// Expressions on single elements, over the prelude's functions.

namespace millrace::gpu {

// A bool is a byte, a 16-bit float its bits, and a quantized type its storage.
std::string_view TypeName(DType dtype);

// The only element of a tensor.
std::string Literal(const Tensor& scalar);
std::string Zero(DType dtype);
std::string Identity(ir::Combiner combiner, DType dtype);

// For operands of `dtype`, which is no 16-bit float.
std::string Unary(ir::Opcode opcode, DType dtype, const std::string& x);
std::string Binary(ir::Opcode opcode, const std::string& a, const std::string& b);
std::string Combine(ir::Combiner combiner, const std::string& total, const std::string& term);

// By the rules of base/convert.h.
std::string Convert(const std::string& x, DType from, DType to);
// An empty condition holds.
std::string Choose(const std::string& condition, const std::string& if_true, const std::string& if_false);

}  // namespace millrace::gpu

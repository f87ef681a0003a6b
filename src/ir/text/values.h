#pragma once

#include <span>
#include <string>

#include "ir/computation.h"
#include "ir/text/syntax.h"

// Types, literals and windows, to text and back.

namespace millrace::ir::text {

// The position of the token among `names`; `what` is for the error.
size_t ToChoice(const Token& token, std::span<const std::string_view> names, std::string_view what);

// f32[2,3]
std::string TypeText(const Type& type);
Type ToType(const Shape& shape);

// {{1, 2}, {3, 4}}, or just {} for any shape without elements.
std::string LiteralText(const Tensor& literal);
Tensor ToLiteral(const Term& term, const Type& type);

// {size=3x3 stride=2x2 pad=1_1x1_1 lhs_dilate=1x1 rhs_dilate=1x1}, where all but the size may be left out.
std::string WindowText(const Window& window);
Window ToWindow(const Term& term);

// low_high_interior for each axis, or {} for a scalar.
std::string PaddingText(const Window& window);
Window ToPadding(const Term& term);

// item(0), separator, item(1), ...
template <typename Item>
std::string Join(size_t count, std::string_view separator, const Item& item) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text.append(i > 0 ? separator : "").append(item(i));
  return text;
}

}  // namespace millrace::ir::text

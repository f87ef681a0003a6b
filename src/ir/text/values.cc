#include "ir/text/values.h"

#include <algorithm>
#include <cstring>

#include "base/convert.h"
#include "ir/text/spelling.h"

namespace millrace::ir::text {
namespace {

// A part of a window's text, with the one or two numbers that it gives for each axis.
struct WindowPart {
  std::string_view name;
  int64_t WindowDim::*first;
  int64_t WindowDim::*second = nullptr;
};
constexpr WindowPart kWindowParts[] = {{"size", &WindowDim::size},
                                       {"stride", &WindowDim::stride},
                                       {"pad", &WindowDim::pad_low, &WindowDim::pad_high},
                                       {"lhs_dilate", &WindowDim::base_dilation},
                                       {"rhs_dilate", &WindowDim::window_dilation}};

std::string ElementsText(const Tensor& literal, int axis, int64_t& next) {
  if (axis == literal.rank()) {
    const std::string element = ElementToString(literal, next++);
    return literal.dtype() == DType::kString ? Quote(element) : element;
  }
  const auto row = [&](size_t /*index*/) { return ElementsText(literal, axis + 1, next); };
  return "{" + Join(literal.dim(axis), ", ", row) + "}";
}

void CollectElements(const Term& term, std::span<const int64_t> dims, std::vector<const Term*>& elements) {
  if (dims.empty()) return elements.push_back(&term);
  const std::vector<Term>& items = ItemsOf(term, "{");
  if (items.size() == 1 && items[0].token == "...")
    FailAt(term.token, "this literal was printed without its elements");
  if (items.empty() && ElementCount(dims) == 0) return;
  if (items.size() != dims[0])
    FailAt(term.token, fmt::format("expected {} items, got {}", dims[0], items.size()));
  for (const Term& item : items) CollectElements(item, dims.subspan(1), elements);
}

template <typename T>
T ToElement(const Term& term) {
  const Token& token = term.token;
  if constexpr (std::is_same_v<T, bool>) {
    constexpr std::string_view kNames[] = {"false", "true", "0", "1"};
    return ToChoice(token, kNames, "true or false") % 2 == 1;
  } else if constexpr (kIsComplex<T>) {
    const std::vector<Term>& parts = ItemsOf(term, "(");
    if (parts.size() != 2) FailExpecting("(real, imaginary)", token);
    return {ToElement<typename T::value_type>(parts[0]), ToElement<typename T::value_type>(parts[1])};
  } else if constexpr (std::is_integral_v<T>) {
    const auto number =
        ToNumber<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(token, token.text);
    if (!std::in_range<T>(number)) FailExpecting(fmt::format("a number that {} holds", kDTypeOf<T>), token);
    return static_cast<T>(number);
  } else {
    return T(ToNumber<std::conditional_t<kIsHalf<T>, float, T>>(token, token.text));
  }
}

}  // namespace

size_t ToChoice(const Token& token, std::span<const std::string_view> names, std::string_view what) {
  const auto found = std::find(names.begin(), names.end(), token.text);
  if (found == names.end() || found->empty()) FailExpecting(what, token);
  return found - names.begin();
}

std::string TypeText(const Type& type) {
  return std::string(kDTypeNames[static_cast<int>(type.dtype)]) + ToString(type.dims);
}

Type ToType(const Shape& shape) {
  return {static_cast<DType>(ToChoice(shape.token, kDTypeNames, "an element type")), shape.dims};
}

std::string LiteralText(const Tensor& literal) {
  int64_t next = 0;
  return literal.size() == 0 ? "{}" : ElementsText(literal, 0, next);
}

Tensor ToLiteral(const Term& term, const Type& type) {
  // Counted before anything is allocated, so that a short text cannot ask for much memory.
  std::vector<const Term*> elements;
  CollectElements(term, type.dims, elements);
  Tensor literal(type.dtype, type.dims);
  for (size_t i = 0; i < elements.size(); ++i) {
    if (type.dtype == DType::kString) {
      literal.data<TString>()[i] = Unquote(elements[i]->token);
    } else {
      DispatchPlain(StorageType(type.dtype), [&]<typename T>() {
        reinterpret_cast<T*>(literal.bytes())[i] = ToElement<T>(*elements[i]);
      });
    }
  }
  return literal;
}

std::string WindowText(const Window& window) {
  std::string text;
  for (const WindowPart& part : kWindowParts) {
    const auto axis_text = [&](const WindowDim& w) {
      return std::to_string(w.*part.first) + (part.second ? "_" + std::to_string(w.*part.second) : "");
    };
    const bool is_needed = std::any_of(window.begin(), window.end(), [&](const WindowDim& w) {
      return text.empty() || axis_text(w) != axis_text({});
    });
    if (!is_needed) continue;
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", part.name,
                        Join(window.size(), "x", [&](size_t axis) { return axis_text(window[axis]); }));
  }
  return "{" + text + "}";
}

Window ToWindow(const Term& term) {
  Window window;
  for (const Attribute& attribute : ToAttributes(term)) {
    const auto* part = std::find_if(std::begin(kWindowParts), std::end(kWindowParts),
                                    [&](const WindowPart& known) { return attribute.name == known.name; });
    if (part == std::end(kWindowParts)) FailExpecting("a part of a window", attribute.name);
    const size_t count = part->second ? 2 : 1;
    const std::vector<Dims> axes = ToIntsByAxis(attribute.value, count, count);
    if (window.empty()) window.resize(axes.size());
    if (axes.size() != window.size())
      FailExpecting(fmt::format("{} axes", window.size()), attribute.value.token);
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      window[axis].*part->first = axes[axis][0];
      if (part->second) window[axis].*part->second = axes[axis][1];
    }
  }
  return window;
}

std::string PaddingText(const Window& window) {
  if (window.empty()) return "{}";
  return Join(window.size(), "x", [&](size_t axis) {
    const WindowDim& w = window[axis];
    return fmt::format("{}_{}{}", w.pad_low, w.pad_high,
                       w.base_dilation == 1 ? "" : "_" + std::to_string(w.base_dilation - 1));
  });
}

Window ToPadding(const Term& term) {
  Window window;
  if (term.token == "{" && term.items.empty()) return window;
  for (const Dims& axis : ToIntsByAxis(term, 2, 3)) {
    window.push_back({.pad_low = axis[0],
                      .pad_high = axis[1],
                      .base_dilation = axis.size() > 2 ? CheckedSum(axis[2], 1) : 1});
  }
  return window;
}

}  // namespace millrace::ir::text

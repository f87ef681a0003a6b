#include "cli/json_input.h"

#include <re2/re2.h>

#include <nlohmann/json.hpp>

#include "cli/conversion.h"

namespace millrace::cli {
namespace {

using Json = nlohmann::json;
using Elements = std::vector<const Json*>;

// Python's json module writes these bare.
std::string WithNonFiniteQuoted(std::string_view text) {
  std::string quoted(text);
  RE2::GlobalReplace(&quoted, R"((^|[\[,\s])(NaN|-?Infinity)\b)", R"(\1"\2")");
  return quoted;
}

// Takes off one level of lists after another, and so needs no recursion.
Elements Flatten(const Json& root, Dims& dims) {
  Elements level = {&root};
  while (!level.empty() && level[0]->is_array()) {
    Require(dims.size() < kMaxRank, "its lists nest more than {} deep", kMaxRank);
    const size_t length = level[0]->size();
    Elements inner;
    for (const Json* list : level) {
      Require(list->is_array() && list->size() == length,
              "its lists are ragged: along axis {}, the first has {} elements and another {}", dims.size(),
              length, list->is_array() ? fmt::format("has {}", list->size()) : "is no list");
      for (const Json& element : *list) inner.push_back(&element);
    }
    dims.push_back(static_cast<int64_t>(length));
    level = std::move(inner);
  }
  return level;
}

[[noreturn]] void FailOnElement(const Json& element, DType dtype) {
  constexpr size_t kLongest = 40;
  Require(!element.is_array(), "its lists are ragged: one holds both lists and values");
  Require(!element.is_object(), "it is a JSON object; give each input its own list, as in x=[1, 2]");
  Fail(Code::kInvalidArgument, "it takes {}, but was given {}", dtype, element.dump().substr(0, kLongest));
}

Tensor ToStrings(const Elements& elements, const Dims& dims) {
  const Tensor tensor(DType::kString, dims);
  TString* next = tensor.data<TString>();
  for (const Json* element : elements) {
    if (!element->is_string()) FailOnElement(*element, DType::kString);
    *next++ = element->get_ref<const std::string&>();
  }
  return tensor;
}

template <typename T>
T ToNumber(const Json& element, DType dtype) {
  if (element.is_boolean()) return element.get<bool>();
  if (element.is_number()) return element.get<T>();
  if constexpr (std::is_floating_point_v<T>) {
    if (element == "NaN") return NAN;
    if (element == "Infinity") return INFINITY;
    if (element == "-Infinity") return -INFINITY;
  }
  FailOnElement(element, dtype);
}

template <typename T>
Tensor ToNumbers(const Elements& elements, const Dims& dims, DType dtype) {
  const Tensor tensor(kDTypeOf<T>, dims);
  T* next = tensor.data<T>();
  for (const Json* element : elements) *next++ = ToNumber<T>(*element, dtype);
  RequireExactLiterals(tensor, dtype);
  return Converted(tensor, dtype);
}

bool IsUint64(const Json* element) { return element->is_boolean() || element->is_number_unsigned(); }

bool IsInt64(const Json* element) {
  return IsUint64(element) ? ToNumber<uint64_t>(*element, DType::kU64) <= INT64_MAX
                           : element->is_number_integer();
}

}  // namespace

bool IsJson(std::string_view text) {
  return Json::accept(WithNonFiniteQuoted(text), /*ignore_comments=*/true);
}

Tensor ParseJson(std::string_view text, DType dtype) {
  Json root;
  try {
    root = Json::parse(dtype == DType::kString ? text : WithNonFiniteQuoted(text), nullptr,
                       /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    Fail(Code::kInvalidArgument, "it is not JSON: {}", message.substr(message.find(' ') + 1, 300));
  }
  Dims dims;
  const Elements elements = Flatten(root, dims);
  if (dtype == DType::kString) return ToStrings(elements, dims);
  if (std::ranges::all_of(elements, IsInt64)) return ToNumbers<int64_t>(elements, dims, dtype);
  if (std::ranges::all_of(elements, IsUint64)) return ToNumbers<uint64_t>(elements, dims, dtype);
  return ToNumbers<double>(elements, dims, dtype);
}

}  // namespace millrace::cli

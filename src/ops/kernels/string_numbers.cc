// Ops that turn numbers into text, and text into numbers.

#include <charconv>

#include "ops/host_context.h"
#include "ops/kernels/elements.h"
#include "ops/registry.h"
#include "ops/text/scanning.h"

namespace millrace::ops {
namespace {

// AsString's attrs are the parts of a printf conversion; this is the same as a replacement field of fmt.
std::string ReplacementField(const HostContext& op, DType dtype) {
  const int64_t width = op.attr("width").Int();
  const int64_t precision = op.attr("precision").Int();
  const bool scientific = op.attr("scientific").Bool();
  const bool shortest = op.attr("shortest").Bool();
  const std::string& flag = op.attr("fill").String();
  const bool inexact = kInexact.Has(dtype);
  Require(inexact || (!scientific && !shortest && precision < 0),
          "precision, scientific and shortest are for floats, not for {}", dtype);
  Require(!scientific || !shortest, "scientific and shortest exclude each other");
  Require(flag.size() <= 1 && flag.find_first_not_of(" +-0#") == std::string::npos,
          "fill must be empty or one of ' ', '+', '-', '0' and '#', got '{}'", flag);
  // fmt counts a whole number's characters in an int.
  Require(std::max(width, precision) <= INT32_MAX / 2, "width {} or precision {} is too large", width,
          precision);

  const bool has_sign = inexact || IsSigned(dtype);
  std::string field = flag == "-" ? "{:<" : flag == "0" && kNumbers.Has(dtype) ? "{:0" : "{:>";
  if (((flag == " " || flag == "+") && has_sign) || (flag == "#" && inexact)) field += flag;
  if (width > 0) field += std::to_string(width);
  if (precision >= 0) field += "." + std::to_string(precision);
  if (inexact) field += shortest ? 'g' : scientific ? 'e' : 'f';
  return field + "}";
}

template <typename T>
Tensor FormatEach(const Tensor& input, const std::string& field) {
  const Tensor wide = input.ConvertedTo(kDTypeOf<T>);
  const Tensor output(DType::kString, input.dims());
  const bool is_bare = field == "{:>}";
  TString* next = output.data<TString>();
  for (const T value : wide.values<T>()) {
    if constexpr (std::is_integral_v<T>) {
      if (is_bare) {
        char digits[24];
        *next++ = std::string_view(digits, std::to_chars(digits, std::end(digits), value).ptr);
        continue;
      }
    }
    *next++ = fmt::format(fmt::runtime(field), value);
  }
  return output;
}

Tensor FormatComplex(const Tensor& input, const std::string& field) {
  const Tensor parts =
      FormatEach<double>(input.Bitcast(RealPartType(input.dtype()), {input.size(), 2}), field);
  const Tensor output(DType::kString, input.dims());
  const TString* part = parts.data<TString>();
  for (TString& text : output.values<TString>()) {
    text = fmt::format("({},{})", part[0].view(), part[1].view());
    part += 2;
  }
  return output;
}

Tensor AsString(HostContext& op) {
  const Tensor& input = op.Input("input");
  const DType dtype = input.dtype();
  const std::string field = ReplacementField(op, dtype);
  if (IsComplex(dtype)) return FormatComplex(input, field);
  if (IsFloat(dtype)) return FormatEach<double>(input, field);
  if (IsSigned(dtype)) return FormatEach<int64_t>(input, field);
  if (IsInteger(dtype)) return FormatEach<uint64_t>(input, field);
  const int64_t width = dtype == DType::kString ? op.attr("width").Int() : 0;
  const bool pads_right = op.attr("fill").String() == "-";
  const Tensor output(DType::kString, input.dims());
  for (int64_t i = 0; i < input.size(); ++i) {
    std::string text = ElementToString(input, i);
    if (std::ssize(text) < width) text.insert(pads_right ? text.size() : 0, width - text.size(), ' ');
    output.data<TString>()[i] = text;
  }
  return output;
}

Tensor StringToNumber(HostContext& op) {
  const Tensor& input = op.Input(0);
  const Tensor output(op.attr("out_type").Type(), input.dims());
  for (int64_t i = 0; i < input.size(); ++i) {
    const std::string_view text = input.data<TString>()[i];
    Require(ParseElement(text, output, i), "could not convert the string '{}' to {}", text, output.dtype());
  }
  return output;
}

const Registration kOps([](Registry& r) {
  r.Host("AsString", AsString).Shape(ShapeOfFirstInput);
  r.Host("StringToNumber", StringToNumber).Shape(ShapeOfFirstInput);
});

}  // namespace
}  // namespace millrace::ops

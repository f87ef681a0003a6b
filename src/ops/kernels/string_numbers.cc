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

// Reads the fields of one record by RFC 4180.
class CsvReader {
 public:
  CsvReader(std::string_view record, char delimiter, bool has_quotes)
      : rest_(record), delimiter_(delimiter), has_quotes_(has_quotes), done_(record.empty()) {}

  bool done() const { return done_; }

  // The result lasts until the next call.
  std::string_view Next() {
    const std::string_view field = has_quotes_ && rest_.starts_with('"') ? Quoted() : Bare();
    done_ = rest_.empty();
    if (!done_) rest_.remove_prefix(1);
    return field;
  }

 private:
  std::string_view Bare() {
    while (rest_.starts_with('\n') || rest_.starts_with('\r')) rest_.remove_prefix(1);
    if (has_quotes_ && rest_.starts_with('"')) return Quoted();
    const std::string_view field = rest_.substr(0, rest_.find(delimiter_));
    Require(field.find_first_of(has_quotes_ ? "\"\r\n" : "\r\n") == std::string_view::npos,
            "the field '{}' holds a quote or a line break, so it must be quoted", field);
    rest_.remove_prefix(field.size());
    return field;
  }

  std::string_view Quoted() {
    unquoted_.clear();
    do {
      const size_t end = rest_.find('"', 1);
      Require(end != std::string_view::npos, "the field {} lacks its closing quote", rest_);
      unquoted_.append(rest_.substr(1, end));
      rest_.remove_prefix(end + 1);
    } while (rest_.starts_with('"'));
    Require(rest_.empty() || rest_.front() == delimiter_, "a quote inside a field must be doubled, before {}",
            rest_);
    unquoted_.pop_back();
    return unquoted_;
  }

  std::string_view rest_;
  char delimiter_;
  bool has_quotes_;
  bool done_;
  std::string unquoted_;
};

void SetField(std::string_view field, bool is_missing, const Tensor& fallback, const Tensor& column,
              int64_t record, size_t number) {
  if (is_missing) {
    Require(fallback.size() == 1, "field {} is required but missing in record {}", number, record);
    column.CopyFrom(record, fallback, 0, 1);
  } else {
    Require(ParseElement(field, column, record), "field {} in record {} is not a valid {}: {}", number,
            record, column.dtype(), field);
  }
}

std::vector<Tensor> DecodeCsv(HostContext& op) {
  const Tensor& records = op.Input("records");
  const std::vector<Tensor> defaults = op.InputList("record_defaults");
  const std::string& delimiter = op.attr("field_delim").String();
  const std::string& missing = op.attr("na_value").String();
  const bool has_quotes = op.attr("use_quote_delim").Bool();
  const Dims& selected = op.attr("select_cols").Ints();
  Require(delimiter.size() == 1, "field_delim must be one byte, got '{}'", delimiter);
  Require(selected.empty() ||
              (selected.size() == defaults.size() && selected[0] >= 0 &&
               std::adjacent_find(selected.begin(), selected.end(), std::greater_equal()) == selected.end()),
          "select_cols must name {} columns in rising order, got {}", defaults.size(), selected);
  std::vector<Tensor> columns;
  for (const Tensor& fallback : defaults) {
    Require(fallback.rank() <= 1 && fallback.size() <= 1,
            "a default must have at most one value, got shape {}", fallback.dims());
    columns.emplace_back(fallback.dtype(), records.dims());
  }
  for (int64_t record = 0; record < records.size(); ++record) {
    CsvReader reader(records.data<TString>()[record], delimiter[0], has_quotes);
    size_t found = 0;
    for (int64_t position = 0; !reader.done() && (selected.empty() || found < selected.size()); ++position) {
      const std::string_view field = reader.Next();
      if (!selected.empty() && selected[found] != position) continue;
      if (found < columns.size()) {
        SetField(field, field.empty() || field == missing, defaults[found], columns[found], record, found);
      }
      ++found;
    }
    Require(found == columns.size(), "expected {} fields but have {} in record {}", columns.size(), found,
            record);
  }
  return columns;
}

const Registration kOps([](Registry& r) {
  r.Host("AsString", AsString).Shape(ShapeOfFirstInput);
  r.Host("StringToNumber", StringToNumber).Shape(ShapeOfFirstInput);
  r.Host("DecodeCSV", DecodeCsv).Shape(ShapeOfFirstInput);
});

}  // namespace
}  // namespace millrace::ops

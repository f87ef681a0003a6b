// The op that parses records of comma-separated values.

#include "ops/host_context.h"
#include "ops/registry.h"
#include "ops/shape_inference.h"
#include "ops/text/scanning.h"

namespace millrace::ops {
namespace {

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

const Registration kOps([](Registry& r) { r.Host("DecodeCSV", DecodeCsv).Shape(ShapeOfFirstInput); });

}  // namespace
}  // namespace millrace::ops

#include "cli/printing.h"

#include <algorithm>
#include <cmath>

namespace millrace::cli {
namespace {

// Three significant digits, in the first unit that keeps the number below 1000.
std::string Scaled(double value, std::initializer_list<const char*> units) {
  const char* const* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  return value >= 999.5 ? fmt::format("{:.0f} {}", value, *unit) : fmt::format("{:.3g} {}", value, *unit);
}

size_t LetterCount(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string Statistics(const Tensor& tensor) {
  double least = INFINITY;
  double most = -INFINITY;
  double sum = 0;
  int64_t nans = 0;
  const Tensor doubles = tensor.ConvertedTo(DType::kF64);
  for (const double value : doubles.values<double>()) {
    least = std::fmin(least, value);
    most = std::fmax(most, value);
    if (std::isnan(value)) {
      ++nans;
    } else {
      sum += value;
    }
  }
  if (nans == tensor.size()) return "all NaN";
  return fmt::format("min {:.6g}, mean {:.6g}, max {:.6g}{}", least,
                     sum / static_cast<double>(tensor.size() - nans), most,
                     nans > 0 ? fmt::format(", {} NaN", nans) : "");
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string printable;
  for (const unsigned char letter : text) {
    printable += letter < ' ' || letter == 0x7f ? fmt::format("\\x{:02x}", letter)
                                                : std::string(1, static_cast<char>(letter));
  }
  return printable;
}

std::string ShapeText(const PartialShape& shape) {
  if (!shape) return "any shape";
  std::string text;
  for (const int64_t dim : *shape) text += (text.empty() ? "" : ", ") + (dim < 0 ? "?" : std::to_string(dim));
  return "[" + text + "]";
}

std::string BytesText(int64_t bytes) { return Scaled(static_cast<double>(bytes), {"B", "kB", "MB", "GB"}); }

std::string DurationText(double seconds) { return Scaled(seconds * 1e6, {"us", "ms", "s"}); }

std::string TableText(const std::vector<std::vector<std::string>>& rows, std::string_view indent) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i)
      widths[i] = std::max(widths[i], LetterCount(Printable(row[i])));
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      line += cell;
      if (i + 1 < row.size()) line.append(widths[i] - LetterCount(cell) + 2, ' ');
    }
    text += line + "\n";
  }
  return text;
}

void PrintTable(const std::vector<std::vector<std::string>>& rows, std::string_view indent) {
  fmt::print("{}", TableText(rows, indent));
}

void PrintSummary(const std::string& name, const Tensor& tensor) {
  constexpr size_t kLongestLine = 200;
  std::string values = Summarize(tensor);
  if (values.size() > kLongestLine) values = values.substr(0, kLongestLine) + "...";
  fmt::print("{}: {} {}\n  {}\n", Printable(name), tensor.dtype(), ShapeText(tensor.dims()),
             Printable(values));
  if (tensor.size() > 1 && kReals.Has(tensor.dtype())) fmt::print("  {}\n", Statistics(tensor));
}

}  // namespace millrace::cli

#include "debug/summary.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/function_ref.h"

namespace millrace::debug {
namespace {

// Adding one to an exponent that is all ones carries into the sign, which tests a word of numbers at a time.
bool HasFullExponent(std::span<const std::byte> bytes, uint64_t exponents) {
  const uint64_t ones = exponents & ~(exponents << 1);
  const auto carries_of = [&](const std::byte* first, size_t count) {
    uint64_t word = 0;
    std::memcpy(&word, first, count);
    return (word & exponents) + ones;
  };
  const size_t whole = bytes.size() / sizeof(uint64_t) * sizeof(uint64_t);
  uint64_t carries = whole < bytes.size() ? carries_of(&bytes[whole], bytes.size() - whole) : 0;
  for (size_t i = 0; i < whole; i += sizeof(uint64_t)) carries |= carries_of(&bytes[i], sizeof(uint64_t));
  return (carries & (exponents << 1) & ~exponents) != 0;
}

// A piece at a time, so that a large tensor is not copied whole.
void ForEachNumber(const Tensor& numbers, FunctionRef<void(int64_t, double)> visit) {
  constexpr int64_t kPiece = 4096;
  for (int64_t first = 0; first < numbers.size(); first += kPiece) {
    const Tensor piece =
        numbers.Rows(first, std::min(first + kPiece, numbers.size())).ConvertedTo(DType::kF64);
    int64_t index = first;
    for (const double value : piece.values<double>()) visit(index++, value);
  }
}

Dims IndexOf(int64_t position, const Dims& dims) {
  Dims index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; position /= dims[axis]) index[axis] = position % dims[axis];
  return index;
}

}  // namespace

bool IsFinite(const Tensor& tensor) {
  if (!tensor.is_on_host()) return IsFinite(tensor.OnHost());
  const std::span<const std::byte> bytes(tensor.bytes(), tensor.byte_size());
  switch (RealPartType(tensor.dtype())) {
    case DType::kF16: return !HasFullExponent(bytes, 0x7c00'7c00'7c00'7c00);
    case DType::kBF16: return !HasFullExponent(bytes, 0x7f80'7f80'7f80'7f80);
    case DType::kF32: return !HasFullExponent(bytes, 0x7f80'0000'7f80'0000);
    case DType::kF64: return !HasFullExponent(bytes, 0x7ff0'0000'0000'0000);
    default: return true;
  }
}

Summary::Summary(const Tensor& tensor) : type(ir::TypeOf(tensor)) {
  if (!kPlain.Has(tensor.dtype())) return;
  const int parts = IsComplex(tensor.dtype()) ? 2 : 1;
  const int64_t size = tensor.size() * parts;
  // Summing shares of the mean cannot overflow.
  const double share = 1 / static_cast<double>(size);
  int64_t bad = -1;
  ForEachNumber(tensor.Bitcast(RealPartType(tensor.dtype()), {size}), [&](int64_t index, double value) {
    if (std::isnan(value)) {
      if (nans++ == 0) bad = index;
    } else if (std::isinf(value)) {
      ++(value < 0 ? negative_infinities : positive_infinities);
      if (bad < 0) bad = index;
    } else {
      if (least < most && value != least && value != most) has_only_extremes = false;
      least = std::min(least, value);
      most = std::max(most, value);
      mean += value * share;
      ++count;
    }
  });
  if (count > 0) mean *= static_cast<double>(size) / static_cast<double>(count);
  if (bad >= 0) first_bad = IndexOf(bad / parts, tensor.dims());
}

std::string FaultsText(const Summary& summary) {
  std::string text;
  const auto add = [&](int64_t count, const char* kind) {
    if (count > 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, kind);
  };
  add(summary.nans, "NaN");
  add(summary.negative_infinities, "-Inf");
  add(summary.positive_infinities, "+Inf");
  return text;
}

std::string ToString(const Summary& summary) {
  std::string text = ToString(summary.type);
  if (summary.count > 0) {
    text +=
        summary.least == summary.most
            ? fmt::format(": {}{:.6g}", summary.count > 1 && summary.is_finite() ? "all " : "", summary.least)
            : fmt::format(": min {:.6g}, mean {:.6g}, max {:.6g}", summary.least, summary.mean, summary.most);
  }
  return summary.is_finite() ? text : text + (summary.count > 0 ? "; " : ": ") + FaultsText(summary);
}

}  // namespace millrace::debug

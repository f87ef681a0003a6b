#include "cli/conversion.h"

#include <cmath>

#include "debug/summary.h"

namespace millrace::cli {
namespace {

// A long double holds every 64-bit integer exactly, which a double does not.
long double ValueAt(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kU64) return tensor.data<uint64_t>()[index];
  if (tensor.dtype() == DType::kI64) return tensor.data<int64_t>()[index];
  return tensor.DoubleAt(index);
}

// Spares images and sounds the look at each element: a float holds every integer of half its size.
bool AlwaysFits(DType from, DType to) {
  if (from == DType::kBool) return true;
  if (!IsInteger(from) || ElementSize(from) >= ElementSize(RealPartType(to))) return false;
  return !IsSigned(from) || !kUnsigned.Has(to);
}

}  // namespace

Tensor Converted(const Tensor& given, DType dtype) {
  if (given.dtype() == dtype) return given;
  const DType stored = StorageType(dtype);
  Require(kPlain.Has(given.dtype()) && kPlain.Has(stored) && (IsComplex(dtype) || !IsComplex(given.dtype())),
          "it takes {}, but was given {}", dtype, given.dtype());
  const Tensor converted = given.ConvertedTo(stored);
  const bool may_round = kInexact.Has(given.dtype()) && kInexact.Has(dtype);
  if (may_round && IsComplex(given.dtype())) {
    const auto parts = [](const Tensor& t) { return t.Bitcast(RealPartType(t.dtype()), {t.size(), 2}); };
    return Converted(parts(given), RealPartType(dtype)).Bitcast(dtype, given.dims());
  }
  const bool is_safe = may_round ? debug::IsFinite(converted) : AlwaysFits(given.dtype(), stored);
  for (int64_t i = 0; !is_safe && i < given.size(); ++i) {
    const long double before = ValueAt(given, i);
    const long double after = ValueAt(converted, i);
    if (may_round ? std::isinf(before) == std::isinf(after) : before == after) continue;
    Fail(Code::kInvalidArgument, "it takes {}, which cannot hold the {} value {} at position {}", dtype,
         given.dtype(), ElementToString(given, i), i);
  }
  return converted.Bitcast(dtype, given.dims());
}

void RequireExactLiterals(const Tensor& literals, DType dtype) {
  if (literals.dtype() != DType::kF64 || !IsInteger(dtype)) return;
  for (const double value : literals.values<double>()) {
    Require(!(std::abs(value) >= 0x1p53),
            "it takes {}, and {} may have been rounded; write integers of that range, and no floats", dtype,
            value);
  }
}

}  // namespace millrace::cli

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/error.h"
#include "base/small_vector.h"

namespace millrace {

// Sizes, strides, axes or an index: one number for each axis. Note that Dims(3) is three zeros.
using Dims = SmallVector<int64_t, 5>;

// A size that is not known while a graph is being built. It never reaches a tensor or a back end.
inline constexpr int64_t kUnknownDim = -1;

// A shape that may hold kUnknownDim, and is nullopt where even the rank is unknown.
using PartialShape = std::optional<Dims>;

inline constexpr int kMaxRank = 254;

// The number of elements. Throws INVALID_ARGUMENT on a negative size or an overflow.
int64_t ElementCount(std::span<const int64_t> dims);

// Products and sums of sizes that come from users; they throw INVALID_ARGUMENT on overflow.
int64_t CheckedProduct(int64_t a, int64_t b);
int64_t CheckedSum(int64_t a, int64_t b);

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

// Row-major strides, in elements.
Dims DenseStrides(const Dims& dims);

// first, first + 1, ..., last - 1.
Dims AxisRange(int64_t first, int64_t last);

// values[positions[0]], values[positions[1]], ...
Dims Pick(const Dims& values, const Dims& positions);

// The axes below `rank` that are not in `axes`, in order.
Dims OtherAxes(const Dims& axes, int64_t rank);

inline bool Contains(const Dims& values, int64_t value) {
  // std::find is unrolled for long ranges, and takes twice as long on a shape.
  bool is_found = false;
  for (const int64_t each : values) is_found |= each == value;
  return is_found;
}

// Turns an axis in [-rank, rank) into one in [0, rank), and throws INVALID_ARGUMENT for any other.
int CanonicalAxis(int64_t axis, int64_t rank);

// Steps a row-major index; returns false once it has wrapped round to all zeros.
bool NextIndex(Dims& index, const Dims& dims);

inline bool IsFullyKnown(const Dims& dims) { return !Contains(dims, kUnknownDim); }

// What is known from both, or nullopt where they contradict each other.
std::optional<Dims> MergeDims(const Dims& a, const Dims& b);
bool AreCompatible(const PartialShape& a, const PartialShape& b);

// NumPy's rule, with unknown sizes allowed. Throws INVALID_ARGUMENT.
Dims BroadcastDims(const Dims& a, const Dims& b);

// "[2,3]", and "<unknown>" for an unknown rank.
std::string ToString(const Dims& dims);
std::string ToString(const PartialShape& shape);

}  // namespace millrace

template <>
struct fmt::formatter<millrace::Dims> : millrace::ToStringFormatter {};
template <>
struct fmt::formatter<millrace::PartialShape> : millrace::ToStringFormatter {};

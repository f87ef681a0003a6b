#pragma once

#include <cmath>
#include <limits>

#include "base/dtype.h"

namespace millrace {

template <typename T>
inline constexpr bool kIsComplex = IsComplex(kDTypeOf<T>);
template <typename T>
inline constexpr bool kIsHalf = kHalves.Has(kDTypeOf<T>);

// Truncates towards zero as x86 does, and hence as TensorFlow does: NaN and whatever does not fit give the
// lowest value. In plain C++ those cases are undefined.
template <typename Integer, typename Float>
Integer TruncateFloat(Float value) {
  constexpr Integer kLowest = std::numeric_limits<Integer>::min();
  return std::abs(value) < -static_cast<Float>(kLowest) ? static_cast<Integer>(value) : kLowest;
}

// The meaning of a cast between any two plain element types.
template <typename To, typename From>
To ConvertElement(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (kIsHalf<From>) {
    return ConvertElement<To>(static_cast<float>(value));
  } else if constexpr (kIsComplex<From> && kIsComplex<To>) {
    return To(value);
  } else if constexpr (kIsComplex<From>) {
    return ConvertElement<To>(value.real());
  } else if constexpr (kIsComplex<To>) {
    return To(static_cast<typename To::value_type>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && IsInteger(kDTypeOf<To>)) {
    if constexpr (std::is_same_v<To, uint64_t>) {
      if (value >= From(0x1p63) && value < From(0x1p64)) return static_cast<To>(value);
    }
    constexpr bool kWide = sizeof(To) == 8 || std::is_same_v<To, uint32_t>;
    return static_cast<To>(TruncateFloat<std::conditional_t<kWide, int64_t, int32_t>>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace millrace

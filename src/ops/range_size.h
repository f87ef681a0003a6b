#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "base/convert.h"

namespace millrace::ops {

// How many of start, start + step, ... come before `limit`, or INT64_MAX if that is fewer or a bound is NaN.
// T is int64_t or a float type. The distance and the quotient round to T, which decides whether a value next
// to the limit is included.
template <typename T>
int64_t RangeSize(T start, T limit, T step) {
  using Wide = std::conditional_t<kIsHalf<T>, float, T>;
  const auto [from, to, by] = std::array{Wide(start), Wide(limit), Wide(step)};
  Require(by != 0, "a range's step must not be zero");
  if (by > 0 ? to <= from : to >= from) return 0;
  if constexpr (std::is_integral_v<T>) {
    const auto distance = [](T a, T b) { return static_cast<uint64_t>(std::max(a, b)) - std::min(a, b); };
    return static_cast<int64_t>(
        std::min<uint64_t>((distance(from, to) - 1) / distance(by, 0) + 1, INT64_MAX));
  } else {
    const Wide size = std::ceil(Wide(T(Wide(T(to - from)) / by)));
    return size < 0x1p62 ? static_cast<int64_t>(size) : INT64_MAX;
  }
}

}  // namespace millrace::ops

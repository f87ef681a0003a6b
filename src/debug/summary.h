#pragma once

#include <limits>
#include <string>

#include "ir/computation.h"

namespace millrace::debug {

// Whether it holds no NaN and no infinity, which is so of every dtype but floats and complex numbers.
bool IsFinite(const Tensor& tensor);

// The numbers of a tensor in brief. A complex element counts as two.
struct Summary {
  Summary() = default;
  explicit Summary(const Tensor& tensor);

  int64_t infinities() const { return negative_infinities + positive_infinities; }
  bool is_finite() const { return nans + infinities() == 0; }

  ir::Type type;
  int64_t nans = 0;
  int64_t negative_infinities = 0;
  int64_t positive_infinities = 0;
  // The index of the first NaN or, without one, of the first infinity.
  Dims first_bad;

  // Of the finite numbers.
  int64_t count = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
  double mean = 0;
  // Whether each is `least` or `most`.
  bool has_only_extremes = true;
};

// "2 NaN, 1 +Inf".
std::string FaultsText(const Summary& summary);
// "float32[2,3]: min -1, mean 0.25, max 2; 1 NaN".
std::string ToString(const Summary& summary);

}  // namespace millrace::debug

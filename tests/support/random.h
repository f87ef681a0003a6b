#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

#include "ir/computation.h"

namespace millrace::testing {

// The same choices for a seed with every standard library, which the std distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // Both ends included.
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool OneIn(int64_t count) { return Between(1, count) == 1; }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

  DType DTypeIn(DTypeSet dtypes);
  // Sizes around vector widths and tiles, now and then 0, with at most `most_elements` in all.
  Dims Shape(int rank, int64_t most_elements);
  Dims Permutation(int rank);
  // Ascending; each axis is in with even odds.
  Dims Axes(int rank);

  // Floats lie in (-2, 2) and integers are small. With `extremes`, some elements are NaN, infinite, a zero of
  // either sign, or any integer of the dtype.
  Tensor Elements(const ir::Type& type, bool extremes = false);
  Tensor Integers(const ir::Type& type, int64_t low, int64_t high);

 private:
  double Real(bool extremes);

  std::mt19937_64 engine_;
};

}  // namespace millrace::testing

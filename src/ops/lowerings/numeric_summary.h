#pragma once

#include <limits>

#include "ops/op_context.h"

namespace millrace::ops {

// Reductions that describe the health of a tensor of real numbers or bools. Each is a float64 scalar.

// Every element is in one of these classes.
struct ElementCounts {
  Value nan;
  Value negative_infinity;
  Value negative;
  Value zero;
  Value positive;
  Value positive_infinity;
};

// An element at or past a bound counts as infinite.
ElementCounts CountElements(Value x, double lower_bound = -std::numeric_limits<double>::infinity(),
                            double upper_bound = std::numeric_limits<double>::infinity());

// Of the finite elements. With none, they are infinity, minus infinity, NaN and NaN.
struct FiniteStatistics {
  Value minimum;
  Value maximum;
  Value mean;
  Value variance;
};
FiniteStatistics StatisticsOf(Value x);

// Scalars and numbers as a float64 vector.
Value VectorOf(Builder& builder, std::span<const Operand> items);

}  // namespace millrace::ops

#pragma once

#include "ops/op_context.h"

namespace millrace::ops {

// A vector of integers in ascending order. Equal ones keep their order.
struct SortedIndices {
  explicit SortedIndices(Value indices);

  // Where each element came from.
  Value order;
  Value values;
  // Whether it differs from the one before.
  Value starts_run;
};

}  // namespace millrace::ops

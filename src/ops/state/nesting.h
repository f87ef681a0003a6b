#pragma once

#include "base/function_ref.h"
#include "base/tensor.h"

namespace millrace::ops {

// Lists and optionals may hold each other to any depth, and one of them many times over. Whatever recurses
// into them holds one of these at each level.
class NestingLevel {
 public:
  NestingLevel();
  ~NestingLevel();
  NestingLevel(const NestingLevel&) = delete;
  NestingLevel& operator=(const NestingLevel&) = delete;
};

// The same lists and optionals, with map(tensor) for every other tensor in them, or for `tensor` itself.
Tensor MapNested(const Tensor& tensor, FunctionRef<Tensor(const Tensor&)> map);

}  // namespace millrace::ops

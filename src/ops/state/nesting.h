#pragma once

#include "base/function_ref.h"
#include "base/tensor.h"

namespace millrace::ops {

// Lists and optionals may hold each other to any depth. Whatever recurses into them calls this at each level.
void RequireShallowNesting(int depth);

// The same lists and optionals, with map(tensor) for every other tensor in them, or for `tensor` itself.
Tensor MapNested(const Tensor& tensor, FunctionRef<Tensor(const Tensor&)> map, int depth = 0);

}  // namespace millrace::ops

#pragma once

#include <vector>

#include "base/tensor.h"

namespace millrace::ops {

// The value in a TensorList's variant scalar. Lists are values: one is changed only by its sole owner.
struct TensorList : Object {
  static constexpr std::string_view kKind = "tensor list";

  DType dtype = DType::kInvalid;
  PartialShape element_shape;
  // -1 for no limit.
  int64_t max_size = -1;
  // An item that was never set is no tensor at all, and reads as zeros.
  std::vector<Tensor> items;
};

}  // namespace millrace::ops

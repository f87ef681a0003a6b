#include "cpu/linear/addressing.h"

namespace millrace::cpu {

int64_t Count(const ProductAxes& axes) {
  int64_t count = 1;
  for (const ProductAxis& axis : axes) count = CheckedProduct(count, axis.size);
  return count;
}

ProductAxes Merged(const ProductAxes& axes) {
  if (Count(axes) == 0) return {{.size = 0}};
  ProductAxes merged;
  for (ProductAxis axis : axes) {
    if (axis.size == 1) continue;
    if (!merged.empty() && merged.back().left == axis.size * axis.left &&
        merged.back().right == axis.size * axis.right && merged.back().out == axis.size * axis.out) {
      axis.size *= merged.back().size;
      merged.pop_back();
    }
    merged.push_back(axis);
  }
  if (merged.empty()) merged.push_back({});
  return merged;
}

ProductAxes MergedFor(int64_t ProductAxis::*array, const ProductAxes& axes) {
  ProductAxes alone;
  for (const ProductAxis& axis : axes) {
    alone.push_back({.size = axis.size});
    alone.back().*array = axis.*array;
  }
  return Merged(alone);
}

}  // namespace millrace::cpu

#pragma once

#include <memory>

#include "base/dtype.h"
#include "base/workers.h"
#include "cpu/linear/window.h"

namespace millrace::cpu {

enum class PoolKind { kMax, kMin, kAdd };

// Arrays are dense, with one WindowAxis for each of their axes. Trailing axes that the window leaves alone,
// such as channels, are the ones that are vectorised.
struct PoolingShape {
  DType dtype = DType::kF32;  // Any integer, float32 or float64.
  PoolKind kind = PoolKind::kMax;
  WindowAxes axes;
};

struct PoolingPlan;

// Reduces each window, starting from `*initial`. Padding and the gaps of a dilated input take no part. A NaN
// in a window makes its result NaN.
class Pooling {
 public:
  explicit Pooling(const PoolingShape& shape);

  void Run(const void* input, const void* initial, void* out, const Workers& workers) const;

 private:
  std::shared_ptr<const PoolingPlan> plan_;
};

// The gradient of kMax or kMin pooling. `out` has the input's shape and starts as `*initial`. Each element of
// `source`, which has the pooled shape, is added at its window's choice. Going through the window in
// row-major order, the choice stays while it is >= (for kMin, <=) the next element, so the first of equals
// wins.
class SelectAndScatter {
 public:
  explicit SelectAndScatter(const PoolingShape& shape);

  void Run(const void* input, const void* source, const void* initial, void* out,
           const Workers& workers) const;

 private:
  std::shared_ptr<const PoolingPlan> plan_;
};

}  // namespace millrace::cpu

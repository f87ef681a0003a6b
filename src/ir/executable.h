#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/cancellation.h"
#include "base/workers.h"
#include "ir/computation.h"

namespace millrace::ir {

// Lets a result be written over an argument of the same type, in those runs where the argument is_unique().
// That is how a variable is updated in place.
struct Donation {
  int parameter;
  int result;
};

struct CompileOptions {
  // The threads for compiling and for every run.
  Workers workers;
  std::vector<Donation> donations;
};

// What a back end makes of a computation.
class Executable {
 public:
  virtual ~Executable() = default;

  // The arguments must have the parameters' types; they are aligned only to their element. A result may share
  // its buffer with an argument, a constant or another result. Safe from many threads at once. When a check
  // fails, no donated argument has been written by an instruction that follows the check.
  virtual void Run(std::span<const Tensor* const> arguments, std::span<Tensor> results,
                   const Cancellation& cancellation) const = 0;

  // Roughly the bytes that destroying it would free, for bounding caches.
  virtual size_t footprint() const = 0;
};

}  // namespace millrace::ir

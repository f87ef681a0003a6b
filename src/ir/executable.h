#pragma once

#include <chrono>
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

// One call of a kernel, for a profiler.
struct KernelCall {
  using Clock = std::chrono::steady_clock;

  // The same in every call of this kernel, for as long as it lives.
  const void* kernel;
  // Its main opcode, or the op of a host kernel.
  std::string_view kind;
  std::span<const OriginPtr> origins;
  int64_t flops = 0;
  int64_t bytes = 0;
  Clock::time_point start;
  Clock::time_point end;
};

class CallListener {
 public:
  virtual void OnCall(const KernelCall& call) = 0;

 protected:
  ~CallListener() = default;
};

// What a back end makes of a computation.
class Executable {
 public:
  virtual ~Executable() = default;

  // The arguments must have the parameters' types; they are aligned only to their element. A result may share
  // its buffer with an argument, a constant or another result. Safe from many threads at once. When a check
  // fails, no donated argument has been written by an instruction that follows the check.
  void Run(std::span<const Tensor* const> arguments, std::span<Tensor> results,
           const Cancellation& cancellation) const {
    RunTimed(arguments, results, cancellation, nullptr);
  }
  // The same, and tells `listener` of each call unless it is null.
  virtual void RunTimed(std::span<const Tensor* const> arguments, std::span<Tensor> results,
                        const Cancellation& cancellation, CallListener* listener) const = 0;

  // Roughly the bytes that destroying it would free, for bounding caches.
  virtual size_t footprint() const = 0;
};

}  // namespace millrace::ir

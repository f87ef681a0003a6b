#pragma once

#include <algorithm>

#include "ops/host_context.h"

namespace millrace::ops {

// A tensor of shape [2^40,0] takes no memory, so nothing else bounds a kernel's loop over its rows. Every
// input of a host kernel passes through here.
inline void RequireFewEmptyRows(const Dims& dims) {
  constexpr int64_t kMostEmptyRows = 1 << 24;
  const int64_t rows = ElementCount({dims.begin(), std::find(dims.begin(), dims.end(), 0)});
  if (rows > kMostEmptyRows)
    Fail(Code::kResourceExhausted, "an input has {} empty rows, and the limit is {}", rows, kMostEmptyRows);
  // Nor does anything else keep its arithmetic on the later sizes from overflowing.
  constexpr int64_t kMostExtent = int64_t{1} << 40;
  int64_t extent = 1;
  for (const int64_t size : dims) extent *= std::max<int64_t>(size, 1);
  if (extent > kMostExtent)
    Fail(Code::kResourceExhausted, "the sizes of an empty input {} multiply to more than 2^40, zeros aside",
         dims);
}

// Lets a timeout or TF_CloseSession stop a host kernel whose work can far outgrow its tensors. One for each
// thread.
class Pacer {
 public:
  explicit Pacer(const HostContext& op) : cancellation_(op.run().cancellation) {}

  // Counts steps of a few nanoseconds each, and throws once the run has to stop.
  void Spend(int64_t steps) {
    if ((left_ -= steps) > 0) return;
    left_ = kStepsPerPoll;
    cancellation_.ThrowIfStopped();
  }

 private:
  // Reading the clock costs about ten steps.
  static constexpr int64_t kStepsPerPoll = 1 << 14;

  const Cancellation& cancellation_;
  int64_t left_ = kStepsPerPoll;
};

}  // namespace millrace::ops

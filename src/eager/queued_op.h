#pragma once

#include <memory>
#include <span>

#include "base/hash.h"
#include "eager/prepared_op.h"

namespace millrace::eager {

struct QueuedOp {
  // Fulfils the outputs, or throws.
  void Run() const;

  std::shared_ptr<const PreparedOp> op;
  Handles inputs;
  Handles outputs;
  // Of the inputs that were ready when it was queued.
  size_t input_bytes = 0;
};

// Runs neighbouring elementwise ops as one plan, so that a result whose handle the client has already deleted
// is never written to memory.
class OpFuser {
 public:
  // Runs some of the first ops, and returns how many. It returns 0, having fulfilled nothing, if fusing would
  // not pay or one of them fails; run one by one, they then show which.
  size_t TryRun(std::span<const QueuedOp> queue);

 private:
  StringMap<std::unique_ptr<EagerGraph>> graphs_;
};

}  // namespace millrace::eager

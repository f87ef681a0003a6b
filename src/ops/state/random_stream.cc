#include "ops/state/random_stream.h"

#include <unistd.h>

#include <cerrno>

namespace millrace::ops {

Tensor InitialRandomState(const NodeView& node) {
  Tensor state = Tensor::Vector<int64_t>({0, node.attr("seed2").Int(), node.attr("seed").Int()});
  const bool is_seeded = state.IntAt(1) != 0 || state.IntAt(2) != 0;
  if (!is_seeded && getentropy(state.bytes(), state.byte_size()) != 0) {
    Fail(CodeOfErrno(errno), "the system gave no entropy to seed a random op with");
  }
  return state;
}

void RequirePhilox(int64_t algorithm) {
  constexpr int64_t kAnyAlgorithm = 3;
  Require(algorithm == kPhiloxAlgorithm || algorithm == kAnyAlgorithm,
          "Unsupported algorithm id: {}; use 1 for Philox, or 3 to leave the choice open", algorithm);
}

void RequireSeed(const Dims& dims) { Require(dims == Dims{2}, "seed must have shape [2], got {}", dims); }

void RequireKeyAndCounter(const Dims& key, const Dims& counter) {
  Require(key == Dims{1}, "key must have shape [1], got {}", key);
  Require(counter.size() == 1 && counter[0] >= 2, "counter must be a vector of 2 or more, got shape {}",
          counter);
}

void RequireRandomState(DType dtype, const Dims& dims) {
  Require(dtype == DType::kI64 && dims.size() == 1 && dims[0] >= kRandomStateWords,
          "a generator's state must be an int64 vector of {} or more, got {} of shape {}", kRandomStateWords,
          dtype, dims);
}

}  // namespace millrace::ops

#pragma once

#include <cstdint>

#include "base/tensor.h"
#include "ops/node_view.h"

namespace millrace::ops {

// The conventions of TensorFlow's random streams, for lowerings and host kernels alike. The state of a stream
// is three 64-bit words: the low and high half of a Philox counter, and the key.
inline constexpr int64_t kRandomStateWords = 3;

// A stateful op moves its stream on by this many blocks for each output, which is room for any rejections.
inline constexpr uint64_t kBlocksPerRandomOutput = 256;

// Stateless ops pass their seed through Philox under this key, so that poor seeds give good streams.
inline constexpr uint64_t kSeedScramblingKey = 0x02461e293ec8f720;

inline constexpr int64_t kPhiloxAlgorithm = 1;

// Keeps the logarithm in the Box-Muller transform finite.
inline constexpr double kLeastBoxMullerUniform = 1e-7;

// Where a node with the attrs seed and seed2 starts, as int64 words. Two zeros ask for a fresh stream.
Tensor InitialRandomState(const NodeView& node);

// These throw INVALID_ARGUMENT.
void RequirePhilox(int64_t algorithm);
void RequireSeed(const Dims& dims);
void RequireKeyAndCounter(const Dims& key, const Dims& counter);
void RequireRandomState(DType dtype, const Dims& dims);

}  // namespace millrace::ops

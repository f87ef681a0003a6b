#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/tensor.h"
#include "checkpoint/slice.h"

namespace millrace::checkpoint {

struct SavedTensor {
  std::string name;
  Tensor tensor;
  // Set where the tensor is one slice of a larger one.
  std::optional<SliceSpec> part;
};

// Both make the folders that `prefix` needs. An earlier checkpoint there stays whole until the new one is.

// Writes a checkpoint of one shard in TensorFlow's format.
void Save(const std::string& prefix, std::span<const SavedTensor> tensors);

// Moves several checkpoints into one, without rewriting their shards.
void Merge(std::span<const std::string> parts, const std::string& prefix);

}  // namespace millrace::checkpoint

#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "base/workers.h"
#include "checkpoint/index.h"
#include "checkpoint/slice.h"

namespace millrace::checkpoint {

struct Request {
  std::string_view name;
  // Any box of the tensor, however it was cut up when it was saved.
  std::optional<SliceSpec> part;
};

// Reads a checkpoint in TensorFlow's format. Safe from many threads.
class Reader {
 public:
  // Reads the index only. Throws as ReadIndex does.
  explicit Reader(std::string prefix) : prefix_(std::move(prefix)), index_(ReadIndex(prefix_)) {}

  const std::string& prefix() const { return prefix_; }
  const Index& index() const { return index_; }
  // Sorted, and valid as C strings while the reader lives.
  std::vector<std::string_view> Names() const;
  const BundleEntry* Find(std::string_view name) const;
  // Throws NOT_FOUND.
  const BundleEntry& Get(std::string_view name) const;

  // Verifies every checksum. Throws OUT_OF_RANGE for a shard that is cut short, and DATA_LOSS for a damaged
  // one.
  std::vector<Tensor> Read(std::span<const Request> requests, const Workers& workers) const;
  Tensor Read(std::string_view name, const Workers& workers = Workers(1)) const;

 private:
  std::string prefix_;
  Index index_;
};

}  // namespace millrace::checkpoint

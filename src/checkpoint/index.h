#pragma once

#include <map>
#include <string>
#include <string_view>

#include "proto/bundle_proto.h"

namespace millrace::checkpoint {

// A checkpoint is PREFIX.index, which holds this, and the shards PREFIX.data-00000-of-0000N with the bytes.
struct Index {
  int num_shards = 0;
  // The byte order of the numbers in the shards.
  bool big_endian = false;
  // By a tensor's name, or by the key of one of its slices.
  std::map<std::string, BundleEntry, std::less<>> entries;

  // Throws INVALID_ARGUMENT if the key is taken, unless both entries list slices of the same tensor.
  void Add(const std::string& key, const BundleEntry& entry);
};

std::string IndexPath(std::string_view prefix);
std::string ShardPath(std::string_view prefix, int shard, int num_shards);

// Throws NOT_FOUND, DATA_LOSS, or INVALID_ARGUMENT for a later version of the format.
Index ReadIndex(const std::string& prefix);
// Replaces any earlier index in one step.
void WriteIndex(const std::string& prefix, const Index& index);

}  // namespace millrace::checkpoint

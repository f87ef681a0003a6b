#pragma once

#include <vector>

#include "base/dims.h"
#include "base/dtype.h"
#include "proto/graph_def.h"
#include "proto/wire.h"

namespace millrace {

// TensorSliceProto: a box within a tensor.
struct TensorSlice {
  // The length of an axis that is taken whole, whatever its size.
  static constexpr int64_t kWhole = -1;

  Dims starts;
  Dims lengths;
};

// BundleHeaderProto.
struct BundleHeader {
  int num_shards = 0;
  bool big_endian = false;
  VersionDef version;
};

BundleHeader ParseBundleHeader(WireReader reader);
void Write(WireWriter& writer, const BundleHeader& header);

// BundleEntryProto: where a tensor's bytes lie or, for one that was saved in parts, which slices make it up.
struct BundleEntry {
  DType dtype = DType::kInvalid;
  Dims dims;
  int shard = 0;
  int64_t offset = 0;
  int64_t size = 0;
  uint32_t masked_crc = 0;
  std::vector<TensorSlice> slices;
};

BundleEntry ParseBundleEntry(WireReader reader);
void Write(WireWriter& writer, const BundleEntry& entry);

}  // namespace millrace

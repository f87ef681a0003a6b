#include "proto/bundle_proto.h"

#include "proto/merged_field.h"
#include "proto/tensor_proto.h"

namespace millrace {
namespace {

namespace header_field {
enum : uint32_t { kNumShards = 1, kEndianness = 2, kVersion = 3 };
}

namespace entry_field {
enum : uint32_t { kDType = 1, kShape = 2, kShard = 3, kOffset = 4, kSize = 5, kCrc = 6, kSlices = 7 };
}

namespace slice_field {
enum : uint32_t { kExtent = 1, kExtentStart = 1, kExtentLength = 2 };
}

TensorSlice ParseSlice(WireReader reader) {
  TensorSlice slice;
  while (reader.Next()) {
    if (reader.field() != slice_field::kExtent) continue;
    slice.starts.push_back(0);
    slice.lengths.push_back(TensorSlice::kWhole);
    for (WireReader extent = reader.Message(); extent.Next();) {
      if (extent.field() == slice_field::kExtentStart) slice.starts.back() = extent.Int();
      if (extent.field() == slice_field::kExtentLength) slice.lengths.back() = extent.Int();
    }
  }
  return slice;
}

void WriteSlice(WireWriter& writer, const TensorSlice& slice) {
  for (size_t axis = 0; axis < slice.starts.size(); ++axis) {
    writer.Nested(slice_field::kExtent, [&] {
      if (slice.lengths[axis] == TensorSlice::kWhole) return;
      writer.IntIfSet(slice_field::kExtentStart, slice.starts[axis]);
      writer.Int(slice_field::kExtentLength, slice.lengths[axis]);
    });
  }
}

}  // namespace

BundleHeader ParseBundleHeader(WireReader reader) {
  BundleHeader header;
  MergedField version;
  while (reader.Next()) {
    if (reader.field() == header_field::kNumShards) header.num_shards = reader.Int32();
    if (reader.field() == header_field::kEndianness) header.big_endian = reader.Bool();
    if (reader.field() == header_field::kVersion) version.Add(reader.Bytes());
  }
  header.version = ParseVersionDef(version.bytes());
  return header;
}

void Write(WireWriter& writer, const BundleHeader& header) {
  writer.IntIfSet(header_field::kNumShards, header.num_shards);
  writer.IntIfSet(header_field::kEndianness, header.big_endian ? 1 : 0);
  WriteField(writer, header_field::kVersion, header.version);
}

BundleEntry ParseBundleEntry(WireReader reader) {
  BundleEntry entry;
  MergedField shape_message;
  while (reader.Next()) {
    switch (reader.field()) {
      case entry_field::kDType: entry.dtype = static_cast<DType>(reader.Int32()); break;
      case entry_field::kShape: shape_message.Add(reader.Bytes()); break;
      case entry_field::kShard: entry.shard = reader.Int32(); break;
      case entry_field::kOffset: entry.offset = reader.Int(); break;
      case entry_field::kSize: entry.size = reader.Int(); break;
      case entry_field::kCrc: entry.masked_crc = reader.Fixed32(); break;
      case entry_field::kSlices: entry.slices.push_back(ParseSlice(reader.Message())); break;
      default: break;
    }
  }
  PartialShape shape = ParseShape(shape_message.bytes());
  Require(shape && IsFullyKnown(*shape), "a saved tensor cannot have the shape {}", shape);
  entry.dims = *std::move(shape);
  return entry;
}

void Write(WireWriter& writer, const BundleEntry& entry) {
  writer.IntIfSet(entry_field::kDType, static_cast<int>(entry.dtype));
  WriteField(writer, entry_field::kShape, PartialShape(entry.dims));
  writer.IntIfSet(entry_field::kShard, entry.shard);
  writer.IntIfSet(entry_field::kOffset, entry.offset);
  writer.IntIfSet(entry_field::kSize, entry.size);
  if (entry.masked_crc != 0) writer.Fixed32(entry_field::kCrc, entry.masked_crc);
  for (const TensorSlice& slice : entry.slices) {
    writer.Nested(entry_field::kSlices, [&] { WriteSlice(writer, slice); });
  }
}

}  // namespace millrace

#include "proto/handle_data.h"

#include "proto/merged_field.h"
#include "proto/tensor_proto.h"

namespace millrace {
namespace {

enum Field : uint32_t { kIsSet = 1, kShapeAndType = 2 };
enum ShapeAndTypeField : uint32_t { kShape = 1, kDType = 2 };

}  // namespace

HandleData ParseHandleData(WireReader reader) {
  HandleData handle;
  while (handle.dtype == DType::kInvalid && reader.Next()) {
    if (reader.field() != kShapeAndType) continue;
    MergedField shape;
    bool has_shape = false;
    for (WireReader held = reader.Message(); held.Next();) {
      has_shape |= held.field() == kShape;
      if (held.field() == kShape) shape.Add(held.Bytes());
      if (held.field() == kDType) handle.dtype = static_cast<DType>(held.Int32());
    }
    if (has_shape) handle.shape = ParseShape(shape.bytes());
  }
  return handle;
}

void Write(WireWriter& writer, const HandleData& handle) {
  writer.Int(kIsSet, 1);
  writer.Nested(kShapeAndType, [&] {
    WriteField(writer, kShape, handle.shape);
    writer.Int(kDType, static_cast<int>(handle.dtype));
  });
}

}  // namespace millrace

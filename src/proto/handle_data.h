#pragma once

#include "base/dims.h"
#include "base/dtype.h"
#include "proto/wire.h"

namespace millrace {

// What a resource or variant holds. Of a message that lists several tensors, this is the first.
struct HandleData {
  DType dtype = DType::kInvalid;
  PartialShape shape;
};

HandleData ParseHandleData(WireReader reader);
void Write(WireWriter& writer, const HandleData& handle);

}  // namespace millrace

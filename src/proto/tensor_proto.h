#pragma once

#include "base/tensor.h"
#include "proto/wire.h"

namespace millrace {

// TensorShapeProto.
PartialShape ParseShape(WireReader reader);
void Write(WireWriter& writer, const PartialShape& shape);

// What a TensorProto says of itself, without its elements.
struct TensorHeader {
  DType dtype = DType::kInvalid;
  Dims dims;
};
TensorHeader ParseTensorHeader(WireReader reader);

// TensorProto. Where it lists too few values the last one repeats, and where it lists none they are zeros.
// Resources and variants that hold anything are UNIMPLEMENTED.
Tensor ParseTensor(WireReader reader);
void Write(WireWriter& writer, const Tensor& tensor);

// Turns every non-zero byte of a bool tensor that came from outside into 1, in place.
void NormalizeBools(const Tensor& tensor);

// The device that holds the resource of a TensorProto, or "".
std::string_view DeviceOfResource(WireReader tensor);

}  // namespace millrace

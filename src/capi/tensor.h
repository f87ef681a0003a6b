#pragma once

#include "base/tensor.h"
#include "capi/status.h"
#include "tensorflow/c/tf_tensor.h"

// A client may write anything into these elements, so they reach the core only through the
// functions below.
struct TF_Tensor {
  millrace::Tensor tensor;
  // Whether the memory goes back through a client's deallocator.
  bool is_lent = false;
};

namespace millrace::capi {

inline DType ToDType(TF_DataType dtype) { return static_cast<DType>(dtype); }
inline TF_DataType ToDataType(DType dtype) { return static_cast<TF_DataType>(dtype); }

// A copy in which strings own their text and bools are 0 or 1.
Tensor CopyTensor(const TF_Tensor* tensor);
// Whether the core can take the elements as they stand.
bool IsFitForCore(const TF_Tensor* tensor);
// Shares the elements where they are fit, and otherwise copies them. The last owner of a client's memory
// calls its deallocator, so that owner must be one of the client's threads.
Tensor ShareTensor(const TF_Tensor* tensor);

// For a client, who may write to the elements or free the strings: copies them unless nobody else has them.
TF_Tensor* NewTensor(Tensor tensor);

}  // namespace millrace::capi

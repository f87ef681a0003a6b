#pragma once

#include "capi/tensor.h"
#include "proto/attr_value.h"
#include "tensorflow/c/tf_attrtype.h"

// The C forms of attr values, for the setters of graph nodes and of eager ops alike.
namespace millrace::capi {

// A negative count is an unknown rank.
PartialShape ShapeOf(const int64_t* dims, int num_dims);

AttrValue StringListAttr(const void* const* values, const size_t* lengths, int count);
AttrValue IntListAttr(const int64_t* values, int count);
AttrValue FloatListAttr(const float* values, int count);
AttrValue BoolListAttr(const unsigned char* values, int count);
AttrValue TypeListAttr(const TF_DataType* values, int count);
AttrValue ShapeListAttr(const int64_t* const* dims, const int* num_dims, int count);
AttrValue ShapeProtoListAttr(const void* const* protos, const size_t* lengths, int count);
AttrValue TensorListAttr(TF_Tensor* const* values, int count);
AttrValue FunctionNameAttr(const char* name, size_t length);
AttrValue ProtoAttr(const void* proto, size_t length);

// For a schema's "int", "list(int)" and so on: the type of the value or of its elements.
TF_AttrType AttrTypeOf(std::string_view schema_type);

}  // namespace millrace::capi

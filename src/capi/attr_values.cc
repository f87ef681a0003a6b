#include "capi/attr_values.h"

#include <array>

#include "proto/tensor_proto.h"

namespace millrace::capi {
namespace {

template <typename Value, typename Convert>
auto Converted(Value* values, int count, const Convert& convert) {
  std::vector<decltype(convert(*values))> converted;
  for (const auto& value : ArrayOf(values, count)) converted.push_back(convert(value));
  return converted;
}

// For values that each come with a length.
template <typename Value, typename Length, typename Convert>
auto Converted(const Value* values, const Length* lengths, int count, const Convert& convert) {
  const Length* length = ArrayOf(lengths, count).data();
  return Converted(values, count, [&](const Value& value) { return convert(value, *length++); });
}

}  // namespace

PartialShape ShapeOf(const int64_t* dims, int num_dims) {
  if (num_dims < 0) return std::nullopt;
  Require(num_dims <= kMaxRank, "rank {} is above the limit of {}", num_dims, kMaxRank);
  Dims shape = ArrayOf(dims, num_dims);
  for (const int64_t dim : shape) Require(dim >= kUnknownDim, "the shape {} has a size below -1", shape);
  return shape;
}

AttrValue StringListAttr(const void* const* values, const size_t* lengths, int count) {
  return Converted(values, lengths, count,
                   [](const void* data, size_t length) { return std::string(BytesOf(data, length)); });
}

AttrValue IntListAttr(const int64_t* values, int count) { return Dims(ArrayOf(values, count)); }

AttrValue FloatListAttr(const float* values, int count) {
  return Converted(values, count, [](float value) { return value; });
}

AttrValue BoolListAttr(const unsigned char* values, int count) {
  return Converted(values, count, [](unsigned char value) { return value != 0; });
}

AttrValue TypeListAttr(const TF_DataType* values, int count) { return Converted(values, count, ToDType); }

AttrValue ShapeListAttr(const int64_t* const* dims, const int* num_dims, int count) {
  return Converted(dims, num_dims, count, ShapeOf);
}

AttrValue ShapeProtoListAttr(const void* const* protos, const size_t* lengths, int count) {
  return Converted(protos, lengths, count,
                   [](const void* data, size_t length) { return ParseShape(BytesOf(data, length)); });
}

AttrValue TensorListAttr(TF_Tensor* const* values, int count) { return Converted(values, count, CopyTensor); }

AttrValue FunctionNameAttr(const char* name, size_t length) {
  return FunctionAttr{std::string(BytesOf(name, length)), {}};
}

AttrValue ProtoAttr(const void* proto, size_t length) { return ParseAttrValue(BytesOf(proto, length)); }

TF_AttrType AttrTypeOf(std::string_view schema_type) {
  static constexpr std::array<std::string_view, 9> kNames = {
      "string", "int", "float", "bool", "type", "shape", "tensor", "placeholder", "func"};
  constexpr std::string_view kListStart = "list(";
  if (schema_type.starts_with(kListStart))
    schema_type = schema_type.substr(kListStart.size(), schema_type.size() - kListStart.size() - 1);
  const auto* found = std::find(kNames.begin(), kNames.end(), schema_type);
  Require(found != kNames.end(), "the attr has no value of a known type");
  return static_cast<TF_AttrType>(found - kNames.begin());
}

}  // namespace millrace::capi

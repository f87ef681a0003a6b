// Reading a node's attrs.

#include "capi/attr_values.h"
#include "capi/graph.h"
#include "proto/tensor_proto.h"

using namespace millrace;
using namespace millrace::capi;

namespace {

using Kind = AttrValue::Kind;

const AttrValue& AttrOf(TF_Operation* oper, const char* name) {
  const AttrValue* value = NodeOf(oper).attrs().Find(TextOf(name));
  Require(value != nullptr, "Operation '{}' has no attr named '{}'.", NodeOf(oper).name(), name);
  return *value;
}

const std::string& AttrNameAt(TF_Operation* oper, int position) {
  const AttrMap& attrs = NodeOf(oper).attrs();
  if (position < 0 || position >= std::ssize(attrs)) {
    Fail(Code::kOutOfRange, "Operation only has {} attributes, and so no attribute {}", attrs.size(),
         position);
  }
  return attrs.begin()[position].first;
}

// The part of a client's array that `list` fills.
template <typename T, typename List>
std::span<T> RoomFor(const List& list, T* values, int most) {
  return ArrayOf(values, static_cast<int>(std::clamp<int64_t>(most, 0, std::ssize(list))));
}

template <typename List, typename T, typename Convert = std::identity>
void CopyList(const List& list, T* values, int most, const Convert& convert = {}) {
  const std::span<T> room = RoomFor(list, values, most);
  std::transform(list.begin(), list.begin() + room.size(), room.begin(), convert);
}

int64_t TotalSize(const AttrValue& value, TF_AttrType type) {
  if (value.kind() == Kind::kString) return std::ssize(value.String());
  if (value.kind() == Kind::kShape) return value.Shape() ? std::ssize(*value.Shape()) : -1;
  if (type != TF_ATTR_STRING && type != TF_ATTR_SHAPE) return -1;
  int64_t total = 0;
  if (type == TF_ATTR_STRING) {
    for (const std::string& text : value.Strings()) total += std::ssize(text);
  } else {
    for (const PartialShape& shape : value.Shapes()) total += shape ? std::ssize(*shape) : 0;
  }
  return total;
}

}  // namespace

int TF_OperationGetNumAttrs(TF_Operation* oper) { return static_cast<int>(ToNode(oper)->attrs().size()); }

int TF_OperationGetAttrNameLength(TF_Operation* oper, int i) {
  return Guard(
      nullptr, [&] { return static_cast<int>(AttrNameAt(oper, i).size()); }, -1);
}

void TF_OperationGetAttrName(TF_Operation* oper, int i, char* output, TF_Status* status) {
  Guard(status, [&] { AttrNameAt(oper, i).copy(&Deref(output, "output"), std::string::npos); });
}

TF_AttrMetadata TF_OperationGetAttrMetadata(TF_Operation* oper, const char* attr_name, TF_Status* status) {
  return Guard(status, [&] {
    const AttrValue& value = AttrOf(oper, attr_name);
    // Only the schema knows what an empty list is a list of.
    const AttrDef* schema = NodeOf(oper).op_def().FindAttr(attr_name);
    const std::string_view of_empty = schema != nullptr ? std::string_view(schema->type) : "string";
    const TF_AttrType type = AttrTypeOf(value.kind() == Kind::kEmptyList ? of_empty : KindName(value.kind()));
    return TF_AttrMetadata{value.is_list(), value.is_list() ? static_cast<int64_t>(value.list_size()) : -1,
                           type, TotalSize(value, type)};
  });
}

void TF_OperationGetAttrString(TF_Operation* oper, const char* attr_name, void* value, size_t max_length,
                               TF_Status* status) {
  Guard(status, [&] {
    AttrOf(oper, attr_name).String().copy(static_cast<char*>(value), BytesOf(value, max_length).size());
  });
}

void TF_OperationGetAttrStringList(TF_Operation* oper, const char* attr_name, void** values, size_t* lengths,
                                   int max_values, void* storage, size_t storage_size, TF_Status* status) {
  Guard(status, [&] {
    const std::vector<std::string>& strings = AttrOf(oper, attr_name).Strings();
    CopyList(strings, lengths, max_values, [](const std::string& text) { return text.size(); });
    size_t used = 0;
    CopyList(strings, values, max_values, [&](const std::string& text) {
      Require(text.size() <= BytesOf(storage, storage_size).size() - used,
              "Not enough storage to hold the requested list of strings");
      char* start = static_cast<char*>(storage) + used;
      used += text.copy(start, text.size());
      return start;
    });
  });
}

void TF_OperationGetAttrShape(TF_Operation* oper, const char* attr_name, int64_t* value, int num_dims,
                              TF_Status* status) {
  Guard(status, [&] { CopyList(AttrOf(oper, attr_name).Shape().value_or(Dims()), value, num_dims); });
}

void TF_OperationGetAttrShapeList(TF_Operation* oper, const char* attr_name, int64_t** dims, int* num_dims,
                                  int num_shapes, int64_t* storage, int storage_size, TF_Status* status) {
  Guard(status, [&] {
    const std::vector<PartialShape>& shapes = AttrOf(oper, attr_name).Shapes();
    CopyList(shapes, num_dims, num_shapes,
             [](const PartialShape& shape) { return shape ? static_cast<int>(shape->size()) : -1; });
    std::span<int64_t> room = ArrayOf(storage, std::max(storage_size, 0));
    CopyList(shapes, dims, num_shapes, [&](const PartialShape& shape) {
      const Dims sizes = shape.value_or(Dims());
      Require(sizes.size() <= room.size(), "Not enough storage to hold the requested list of shapes");
      std::copy(sizes.begin(), sizes.end(), room.begin());
      return std::exchange(room, room.subspan(sizes.size())).data();
    });
  });
}

void TF_OperationGetAttrInt(TF_Operation* oper, const char* attr_name, int64_t* value, TF_Status* status) {
  Guard(status, [&] { Deref(value, "output") = AttrOf(oper, attr_name).Int(); });
}

void TF_OperationGetAttrIntList(TF_Operation* oper, const char* attr_name, int64_t* values, int max_values,
                                TF_Status* status) {
  Guard(status, [&] { CopyList(AttrOf(oper, attr_name).Ints(), values, max_values); });
}

void TF_OperationGetAttrFloat(TF_Operation* oper, const char* attr_name, float* value, TF_Status* status) {
  Guard(status, [&] { Deref(value, "output") = AttrOf(oper, attr_name).Float(); });
}

void TF_OperationGetAttrFloatList(TF_Operation* oper, const char* attr_name, float* values, int max_values,
                                  TF_Status* status) {
  Guard(status, [&] { CopyList(AttrOf(oper, attr_name).Floats(), values, max_values); });
}

void TF_OperationGetAttrBool(TF_Operation* oper, const char* attr_name, unsigned char* value,
                             TF_Status* status) {
  Guard(status, [&] { Deref(value, "output") = AttrOf(oper, attr_name).Bool(); });
}

void TF_OperationGetAttrBoolList(TF_Operation* oper, const char* attr_name, unsigned char* values,
                                 int max_values, TF_Status* status) {
  Guard(status, [&] { CopyList(AttrOf(oper, attr_name).Bools(), values, max_values); });
}

void TF_OperationGetAttrType(TF_Operation* oper, const char* attr_name, TF_DataType* value,
                             TF_Status* status) {
  Guard(status, [&] { Deref(value, "output") = ToDataType(AttrOf(oper, attr_name).Type()); });
}

void TF_OperationGetAttrTypeList(TF_Operation* oper, const char* attr_name, TF_DataType* values,
                                 int max_values, TF_Status* status) {
  Guard(status, [&] { CopyList(AttrOf(oper, attr_name).Types(), values, max_values, ToDataType); });
}

void TF_OperationGetAttrTensorShapeProto(TF_Operation* oper, const char* attr_name, TF_Buffer* value,
                                         TF_Status* status) {
  Guard(status, [&] { FillBuffer(value, Serialize(AttrOf(oper, attr_name).Shape())); });
}

void TF_OperationGetAttrTensorShapeProtoList(TF_Operation* oper, const char* attr_name, TF_Buffer** values,
                                             int max_values, TF_Status* status) {
  Guard(status, [&] {
    CopyList(AttrOf(oper, attr_name).Shapes(), values, max_values,
             [](const PartialShape& shape) { return NewBuffer(Serialize(shape)); });
  });
}

void TF_OperationGetAttrTensor(TF_Operation* oper, const char* attr_name, TF_Tensor** value,
                               TF_Status* status) {
  Guard(status, [&] {
    TF_Tensor*& tensor = Deref(value, "output") = nullptr;
    tensor = NewTensor(AttrOf(oper, attr_name).AsTensor());
  });
}

void TF_OperationGetAttrTensorList(TF_Operation* oper, const char* attr_name, TF_Tensor** values,
                                   int max_values, TF_Status* status) {
  Guard(status, [&] { CopyList(AttrOf(oper, attr_name).Tensors(), values, max_values, NewTensor); });
}

void TF_OperationGetAttrValueProto(TF_Operation* oper, const char* attr_name, TF_Buffer* output_attr_value,
                                   TF_Status* status) {
  Guard(status, [&] { FillBuffer(output_attr_value, Serialize(AttrOf(oper, attr_name))); });
}

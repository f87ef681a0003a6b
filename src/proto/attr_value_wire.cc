#include <cstring>

#include "proto/attr_value.h"
#include "proto/tensor_proto.h"

namespace millrace {
namespace {

using Kind = AttrValue::Kind;

// A value and a list share their numbers up to kTensor.
enum Field : uint32_t {
  kList = 1,
  kString = 2,
  kInt = 3,
  kFloat = 4,
  kBool = 5,
  kType = 6,
  kShape = 7,
  kTensor = 8,
  kPlaceholder = 9,
  kFunc = 10,
  kListedFunc = 9,
};

enum FunctionField : uint32_t { kFunctionName = 1, kFunctionAttrs = 2 };

FunctionAttr ParseFunctionAttr(WireReader reader) {
  std::string name;
  std::vector<AttrMap::Entry> attrs;
  while (reader.Next()) {
    if (reader.field() == kFunctionName) name = reader.Bytes();
    if (reader.field() == kFunctionAttrs) attrs.push_back(ParseAttrEntry(reader));
  }
  return {std::move(name), AttrMap(std::move(attrs))};
}

void WriteFunctionAttr(WireWriter& writer, uint32_t field, const FunctionAttr& function) {
  writer.Nested(field, [&] {
    writer.BytesIfSet(kFunctionName, function.name);
    WriteAttrs(writer, kFunctionAttrs, function.attrs);
  });
}

void AppendFloats(std::string_view bytes, std::vector<float>& floats) {
  const size_t before = floats.size();
  floats.resize(before + bytes.size() / sizeof(float));
  bytes.copy(reinterpret_cast<char*>(floats.data() + before), bytes.size());
}

AttrValue ParseList(WireReader reader) {
  std::vector<std::string> strings;
  Dims ints;
  std::vector<float> floats;
  std::vector<bool> bools;
  std::vector<DType> types;
  std::vector<PartialShape> shapes;
  std::vector<Tensor> tensors;
  std::vector<FunctionAttr> functions;
  while (reader.Next()) {
    switch (reader.field()) {
      case kString: strings.emplace_back(reader.Bytes()); break;
      case kInt: reader.EachInt([&](int64_t value) { ints.push_back(value); }); break;
      case kFloat: AppendFloats(reader.Fixed32s(), floats); break;
      case kBool: reader.EachInt([&](int64_t value) { bools.push_back(value != 0); }); break;
      case kType: reader.EachInt([&](int64_t value) { types.push_back(static_cast<DType>(value)); }); break;
      case kShape: shapes.push_back(ParseShape(reader.Message())); break;
      case kTensor: tensors.push_back(ParseTensor(reader.Message())); break;
      case kListedFunc: functions.push_back(ParseFunctionAttr(reader.Message())); break;
      default: break;
    }
  }
  AttrValue list = std::move(ints);
  const auto choose = [&](auto& values) {
    if (values.empty()) return;
    Require(list.list_size() == 0, "an attr's list holds values of more than one type");
    list = std::move(values);
  };
  choose(strings);
  choose(floats);
  choose(bools);
  choose(types);
  choose(shapes);
  choose(tensors);
  choose(functions);
  return list;
}

void WriteList(WireWriter& writer, const AttrValue& list) {
  switch (list.kind()) {
    case Kind::kInts: return writer.PackedInts(kInt, list.Ints());
    case Kind::kBools: return writer.PackedInts(kBool, list.Bools());
    case Kind::kTypes: return writer.PackedInts(kType, list.Types());
    case Kind::kFloats:
      return writer.Bytes(
          kFloat, {reinterpret_cast<const char*>(list.Floats().data()), list.list_size() * sizeof(float)});
    case Kind::kStrings:
      for (const std::string& text : list.Strings()) writer.Bytes(kString, text);
      return;
    case Kind::kShapes:
      for (const PartialShape& shape : list.Shapes()) WriteField(writer, kShape, shape);
      return;
    case Kind::kTensors:
      for (const Tensor& tensor : list.Tensors()) WriteField(writer, kTensor, tensor);
      return;
    default:
      for (const FunctionAttr& function : list.Funcs()) WriteFunctionAttr(writer, kListedFunc, function);
  }
}

}  // namespace

AttrValue ParseAttrValue(WireReader reader) {
  AttrValue value;
  while (reader.Next()) {
    switch (reader.field()) {
      case kList: value = ParseList(reader.Message()); break;
      case kString: value = reader.Bytes(); break;
      case kInt: value = reader.Int(); break;
      case kFloat: value = reader.Float(); break;
      case kBool: value = reader.Bool(); break;
      case kType: value = static_cast<DType>(reader.Int32()); break;
      case kShape: value = ParseShape(reader.Message()); break;
      case kTensor: value = AttrValue::OfTensorProto(reader.Bytes()); break;
      case kPlaceholder: value = AttrValue::OfPlaceholder(std::string(reader.Bytes())); break;
      case kFunc: value = ParseFunctionAttr(reader.Message()); break;
      default: break;
    }
  }
  return value;
}

void Write(WireWriter& writer, const AttrValue& value) {
  switch (value.kind()) {
    case Kind::kNone: return;
    case Kind::kInt: return writer.Int(kInt, value.Int());
    case Kind::kFloat: return writer.Float(kFloat, value.Float());
    case Kind::kBool: return writer.Int(kBool, value.Bool() ? 1 : 0);
    case Kind::kString: return writer.Bytes(kString, value.String());
    case Kind::kType: return writer.Int(kType, static_cast<int>(value.Type()));
    case Kind::kShape: return WriteField(writer, kShape, value.Shape());
    case Kind::kTensor: return writer.Bytes(kTensor, value.TensorProto());
    case Kind::kFunc: return WriteFunctionAttr(writer, kFunc, value.Func());
    case Kind::kPlaceholder: return writer.Bytes(kPlaceholder, value.Placeholder());
    default: writer.Nested(kList, [&] { WriteList(writer, value); });
  }
}

AttrMap::Entry ParseAttrEntry(WireReader& reader) {
  const WireReader::Entry entry = reader.MapEntry();
  return {std::string(entry.key), ParseAttrValue(entry.value)};
}

void WriteAttrs(WireWriter& writer, uint32_t field, const AttrMap& attrs) {
  for (const AttrMap::Entry& entry : attrs) {
    writer.Nested(field, [&] {
      writer.Bytes(kMapKey, entry.first);
      WriteField(writer, kMapValue, entry.second);
    });
  }
}

}  // namespace millrace

#include "proto/attr_value.h"
#include "proto/merged_field.h"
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

// Reads the current field of an AttrValue, a message, and merges in the later occurrences of that field up to
// a value of another kind.
template <typename Fields>
Fields ReadMerged(WireReader& reader) {
  const uint32_t field = reader.field();
  Fields fields;
  fields.Read(reader.Message());
  if (reader.rest().empty()) return fields;
  for (WireReader ahead = reader; ahead.Next() && (ahead.field() == field || ahead.field() > kFunc);) {
    if (ahead.field() != field) continue;
    fields.Read(ahead.Message());
    reader = ahead;
  }
  return fields;
}

struct RawFields : MergedField {
  void Read(WireReader reader) { Add(reader.rest()); }
};

struct FunctionFields {
  void Read(WireReader reader) {
    while (reader.Next()) {
      if (reader.field() == kFunctionName) name = reader.Bytes();
      if (reader.field() == kFunctionAttrs) attrs.push_back(ParseAttrEntry(reader));
    }
  }
  FunctionAttr Take() { return {std::move(name), AttrMap(std::move(attrs))}; }

  std::string name;
  std::vector<AttrMap::Entry> attrs;
};

FunctionAttr ParseFunctionAttr(WireReader reader) {
  FunctionFields fields;
  fields.Read(reader);
  return fields.Take();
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

struct ListFields {
  void Read(WireReader reader);
  AttrValue Take();

  std::vector<std::string> strings;
  Dims ints;
  std::vector<float> floats;
  std::vector<bool> bools;
  std::vector<DType> types;
  std::vector<PartialShape> shapes;
  std::vector<Tensor> tensors;
  std::vector<FunctionAttr> functions;
};

void ListFields::Read(WireReader reader) {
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
}

AttrValue ListFields::Take() {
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
      case kList: value = ReadMerged<ListFields>(reader).Take(); break;
      case kString: value = reader.Bytes(); break;
      case kInt: value = reader.Int(); break;
      case kFloat: value = reader.Float(); break;
      case kBool: value = reader.Bool(); break;
      case kType: value = static_cast<DType>(reader.Int32()); break;
      case kShape: value = ParseShape(ReadMerged<RawFields>(reader).bytes()); break;
      case kTensor: value = AttrValue::OfTensorProto(ReadMerged<RawFields>(reader).bytes()); break;
      case kPlaceholder: value = AttrValue::OfPlaceholder(std::string(reader.Bytes())); break;
      case kFunc: value = ReadMerged<FunctionFields>(reader).Take(); break;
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

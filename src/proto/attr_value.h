#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/tensor.h"

namespace millrace {

class WireReader;
class WireWriter;
struct FunctionAttr;

// The value of one attr. It never changes, and copies share their contents.
class AttrValue {
 public:
  enum class Kind : uint8_t {
    kNone,
    kInt,
    kFloat,
    kBool,
    kString,
    kType,
    kShape,
    kTensor,
    kFunc,
    kPlaceholder,
    // The wire format gives an empty list no element type, so it answers every list getter.
    kEmptyList,
    kInts,
    kFloats,
    kBools,
    kStrings,
    kTypes,
    kShapes,
    kTensors,
    kFuncs,
  };

  AttrValue() = default;
  AttrValue(int64_t value) : kind_(Kind::kInt), word_(value) {}
  AttrValue(int value) : AttrValue(int64_t{value}) {}
  AttrValue(float value);
  AttrValue(bool value) : kind_(Kind::kBool), word_(value ? 1 : 0) {}
  AttrValue(std::string value);
  AttrValue(std::string_view value) : AttrValue(std::string(value)) {}
  AttrValue(const char* value) : AttrValue(std::string(value)) {}
  AttrValue(DType value) : kind_(Kind::kType), word_(static_cast<int64_t>(value)) {}
  AttrValue(PartialShape value);
  AttrValue(Tensor value);
  AttrValue(FunctionAttr value);
  // Dims make a list of ints; for a shape, pass a PartialShape.
  AttrValue(Dims values);
  AttrValue(std::vector<float> values);
  AttrValue(std::vector<bool> values);
  AttrValue(std::vector<std::string> values);
  AttrValue(std::vector<DType> values);
  AttrValue(std::vector<PartialShape> values);
  AttrValue(std::vector<Tensor> values);
  AttrValue(std::vector<FunctionAttr> values);
  // Inside a function: stands for the function's attr of that name.
  static AttrValue OfPlaceholder(std::string name);
  static AttrValue OfTensorProto(std::string_view bytes);

  Kind kind() const { return kind_; }
  bool is_list() const { return kind_ >= Kind::kEmptyList; }
  size_t list_size() const { return is_list() ? word_ : 0; }

  // These throw INVALID_ARGUMENT on a value of another kind.
  int64_t Int() const { return Word(Kind::kInt); }
  float Float() const;
  bool Bool() const { return Word(Kind::kBool) != 0; }
  DType Type() const { return static_cast<DType>(Word(Kind::kType)); }
  const std::string& String() const;
  const PartialShape& Shape() const;
  // Decodes on first use, and is safe from many threads.
  const Tensor& AsTensor() const;
  // The tensor's shape, without decoding its elements.
  Dims TensorDims() const;
  // The tensor as a TensorProto, as it arrived where that was kept.
  std::string TensorProto() const;
  const FunctionAttr& Func() const;
  const std::string& Placeholder() const;
  const Dims& Ints() const;
  const std::vector<float>& Floats() const;
  const std::vector<bool>& Bools() const;
  const std::vector<std::string>& Strings() const;
  const std::vector<DType>& Types() const;
  const std::vector<PartialShape>& Shapes() const;
  const std::vector<Tensor>& Tensors() const;
  const std::vector<FunctionAttr>& Funcs() const;

  // Floats and tensors compare by their bits.
  friend bool operator==(const AttrValue& a, const AttrValue& b);
  uint64_t Hash() const;

 private:
  template <typename T>
  void Hold(Kind kind, T contents);
  template <typename List>
  void HoldList(Kind kind, List values);
  template <typename T>
  const T& Contents(Kind kind) const;
  template <typename List>
  const List& ListContents(Kind kind) const;
  int64_t Word(Kind kind) const {
    if (kind_ != kind) FailOnKind(kind);
    return word_;
  }
  [[noreturn]] void FailOnKind(Kind wanted) const;

  Kind kind_ = Kind::kNone;
  int64_t word_ = 0;  // A scalar's bits, or a list's length.
  std::shared_ptr<const void> contents_;
};

// As an op's schema spells it: "int", "list(type)".
std::string_view KindName(AttrValue::Kind kind);

// A node's attrs, in the order of their names.
class AttrMap {
 public:
  using Entry = std::pair<std::string, AttrValue>;

  AttrMap() = default;
  AttrMap(std::initializer_list<Entry> entries) : AttrMap(std::vector<Entry>(entries)) {}
  // Of entries with the same name, the last counts.
  explicit AttrMap(std::vector<Entry> entries);

  const AttrValue* Find(std::string_view name) const;
  // Throws INVALID_ARGUMENT where there is none.
  const AttrValue& Get(std::string_view name) const;
  void Set(std::string_view name, AttrValue value);
  void Erase(std::string_view name);
  void Clear() { entries_.clear(); }

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  friend bool operator==(const AttrMap& a, const AttrMap& b) { return a.entries_ == b.entries_; }
  uint64_t Hash() const;

 private:
  std::vector<Entry> entries_;
};

struct FunctionAttr {
  std::string name;
  AttrMap attrs;

  friend bool operator==(const FunctionAttr& a, const FunctionAttr& b) = default;
};

// For messages; long lists and tensors are cut short.
std::string ToString(const AttrValue& value);
std::string ToString(const AttrMap& attrs);

AttrValue ParseAttrValue(WireReader reader);
void Write(WireWriter& writer, const AttrValue& value);

// The current field of `reader`, as one entry of a map<string, AttrValue>.
AttrMap::Entry ParseAttrEntry(WireReader& reader);
void WriteAttrs(WireWriter& writer, uint32_t field, const AttrMap& attrs);

}  // namespace millrace

template <>
struct fmt::formatter<millrace::AttrValue> : millrace::ToStringFormatter {};
template <>
struct fmt::formatter<millrace::AttrMap> : millrace::ToStringFormatter {};

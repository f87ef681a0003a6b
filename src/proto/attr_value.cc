#include "proto/attr_value.h"

#include <array>
#include <bit>
#include <mutex>

#include "base/hash.h"
#include "proto/tensor_proto.h"

namespace millrace {
namespace {

using Kind = AttrValue::Kind;

// Either a tensor from the start, or a TensorProto that is decoded on first use.
struct LazyTensor {
  std::string proto;
  mutable std::mutex mutex;
  mutable Tensor tensor;
};

// Weights are decoded at once, since keeping their bytes for later would mean a second copy. A short proto
// waits, and so does one that repeats its last value: it may stand for gigabytes that no run needs.
bool DecodesAtOnce(std::string_view proto) {
  constexpr size_t kShortProto = 256;
  if (proto.size() <= kShortProto) return false;
  const TensorHeader header = ParseTensorHeader(proto);
  return (kPlain | kQuantized | kStrings).Has(header.dtype) && ElementCount(header.dims) <= std::ssize(proto);
}

auto LowerBound(auto& entries, std::string_view name) {
  return std::lower_bound(
      entries.begin(), entries.end(), name,
      [](const AttrMap::Entry& entry, std::string_view key) { return key.compare(entry.first) > 0; });
}

uint64_t HashDims(uint64_t hash, const Dims& dims) {
  for (const int64_t dim : dims) hash = HashMix(hash, dim);
  return hash;
}

bool SameBits(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }

bool SameTensor(const AttrValue& a, const AttrValue& b, const LazyTensor& lazy_a, const LazyTensor& lazy_b) {
  if (!lazy_a.proto.empty() && lazy_a.proto == lazy_b.proto) return true;
  return a.TensorDims() == b.TensorDims() && Identical(a.AsTensor(), b.AsTensor());
}

template <typename List, typename Spell>
std::string ListToString(const List& values, const Spell& spell) {
  constexpr size_t kMostShown = 32;
  std::string text = "[";
  for (size_t i = 0; i < std::min(values.size(), kMostShown); ++i)
    text += (i > 0 ? ", " : "") + spell(values[i]);
  return text + (values.size() > kMostShown ? ", ...]" : "]");
}

template <typename List>
std::string ListToString(const List& values) {
  return ListToString(values,
                      [](const typename List::value_type& value) { return ToString(AttrValue(value)); });
}

}  // namespace

template <typename T>
void AttrValue::Hold(Kind kind, T contents) {
  kind_ = kind;
  contents_ = std::make_shared<T>(std::move(contents));
}

template <typename List>
void AttrValue::HoldList(Kind kind, List values) {
  kind_ = Kind::kEmptyList;
  word_ = std::ssize(values);
  if (word_ > 0) Hold(kind, std::move(values));
}

template <typename T>
const T& AttrValue::Contents(Kind kind) const {
  if (kind_ != kind) FailOnKind(kind);
  return *static_cast<const T*>(contents_.get());
}

template <typename List>
const List& AttrValue::ListContents(Kind kind) const {
  static const List empty;
  // Old writers left an empty list unset.
  return kind_ == Kind::kEmptyList || kind_ == Kind::kNone ? empty : Contents<List>(kind);
}

AttrValue::AttrValue(float value) : kind_(Kind::kFloat), word_(std::bit_cast<uint32_t>(value)) {}
AttrValue::AttrValue(std::string value) { Hold(Kind::kString, std::move(value)); }
AttrValue::AttrValue(PartialShape value) { Hold(Kind::kShape, std::move(value)); }
AttrValue::AttrValue(FunctionAttr value) { Hold(Kind::kFunc, std::move(value)); }
AttrValue::AttrValue(Dims values) { HoldList(Kind::kInts, std::move(values)); }
AttrValue::AttrValue(std::vector<float> values) { HoldList(Kind::kFloats, std::move(values)); }
AttrValue::AttrValue(std::vector<bool> values) { HoldList(Kind::kBools, std::move(values)); }
AttrValue::AttrValue(std::vector<std::string> values) { HoldList(Kind::kStrings, std::move(values)); }
AttrValue::AttrValue(std::vector<DType> values) { HoldList(Kind::kTypes, std::move(values)); }
AttrValue::AttrValue(std::vector<PartialShape> values) { HoldList(Kind::kShapes, std::move(values)); }
AttrValue::AttrValue(std::vector<Tensor> values) { HoldList(Kind::kTensors, std::move(values)); }
AttrValue::AttrValue(std::vector<FunctionAttr> values) { HoldList(Kind::kFuncs, std::move(values)); }

AttrValue::AttrValue(Tensor value) : kind_(Kind::kTensor) {
  auto lazy = std::make_shared<LazyTensor>();
  lazy->tensor = std::move(value);
  contents_ = std::move(lazy);
}

AttrValue AttrValue::OfPlaceholder(std::string name) {
  AttrValue value;
  value.Hold(Kind::kPlaceholder, std::move(name));
  return value;
}

AttrValue AttrValue::OfTensorProto(std::string_view bytes) {
  if (DecodesAtOnce(bytes)) return ParseTensor(bytes);
  auto lazy = std::make_shared<LazyTensor>();
  lazy->proto = bytes;
  AttrValue value;
  value.kind_ = Kind::kTensor;
  value.contents_ = std::move(lazy);
  return value;
}

float AttrValue::Float() const { return std::bit_cast<float>(static_cast<uint32_t>(Word(Kind::kFloat))); }
const std::string& AttrValue::String() const { return Contents<std::string>(Kind::kString); }
const PartialShape& AttrValue::Shape() const { return Contents<PartialShape>(Kind::kShape); }
const FunctionAttr& AttrValue::Func() const { return Contents<FunctionAttr>(Kind::kFunc); }
const std::string& AttrValue::Placeholder() const { return Contents<std::string>(Kind::kPlaceholder); }
const Dims& AttrValue::Ints() const { return ListContents<Dims>(Kind::kInts); }
const std::vector<float>& AttrValue::Floats() const {
  return ListContents<std::vector<float>>(Kind::kFloats);
}
const std::vector<bool>& AttrValue::Bools() const { return ListContents<std::vector<bool>>(Kind::kBools); }
const std::vector<DType>& AttrValue::Types() const { return ListContents<std::vector<DType>>(Kind::kTypes); }
const std::vector<std::string>& AttrValue::Strings() const {
  return ListContents<std::vector<std::string>>(Kind::kStrings);
}
const std::vector<PartialShape>& AttrValue::Shapes() const {
  return ListContents<std::vector<PartialShape>>(Kind::kShapes);
}
const std::vector<Tensor>& AttrValue::Tensors() const {
  return ListContents<std::vector<Tensor>>(Kind::kTensors);
}
const std::vector<FunctionAttr>& AttrValue::Funcs() const {
  return ListContents<std::vector<FunctionAttr>>(Kind::kFuncs);
}

const Tensor& AttrValue::AsTensor() const {
  const auto& lazy = Contents<LazyTensor>(Kind::kTensor);
  const std::lock_guard lock(lazy.mutex);
  if (!lazy.tensor) lazy.tensor = ParseTensor(lazy.proto);
  return lazy.tensor;
}

Dims AttrValue::TensorDims() const {
  const auto& lazy = Contents<LazyTensor>(Kind::kTensor);
  return lazy.proto.empty() ? lazy.tensor.dims() : ParseTensorHeader(lazy.proto).dims;
}

std::string AttrValue::TensorProto() const {
  const auto& lazy = Contents<LazyTensor>(Kind::kTensor);
  return lazy.proto.empty() && lazy.tensor ? Serialize(lazy.tensor) : lazy.proto;
}

void AttrValue::FailOnKind(Kind wanted) const {
  Fail(Code::kInvalidArgument, "expected an attr of type {}, got one of type {}", KindName(wanted),
       KindName(kind_));
}

bool operator==(const AttrValue& a, const AttrValue& b) {
  if (a.kind_ != b.kind_ || a.word_ != b.word_) return false;
  if (a.contents_ == b.contents_) return true;
  switch (a.kind_) {
    case Kind::kString: return a.String() == b.String();
    case Kind::kShape: return a.Shape() == b.Shape();
    case Kind::kTensor:
      return SameTensor(a, b, a.Contents<LazyTensor>(a.kind_), b.Contents<LazyTensor>(b.kind_));
    case Kind::kFunc: return a.Func() == b.Func();
    case Kind::kPlaceholder: return a.Placeholder() == b.Placeholder();
    case Kind::kInts: return a.Ints() == b.Ints();
    case Kind::kFloats: return std::equal(a.Floats().begin(), a.Floats().end(), b.Floats().begin(), SameBits);
    case Kind::kBools: return a.Bools() == b.Bools();
    case Kind::kStrings: return a.Strings() == b.Strings();
    case Kind::kTypes: return a.Types() == b.Types();
    case Kind::kShapes: return a.Shapes() == b.Shapes();
    case Kind::kTensors:
      return std::equal(a.Tensors().begin(), a.Tensors().end(), b.Tensors().begin(), Identical);
    case Kind::kFuncs: return a.Funcs() == b.Funcs();
    default: return true;
  }
}

// The rarer lists hash by their length alone.
uint64_t AttrValue::Hash() const {
  uint64_t hash = HashMix(static_cast<uint64_t>(kind_) << 56, word_);
  switch (kind_) {
    case Kind::kString: return HashMix(hash, StringHash()(String()));
    case Kind::kShape: return Shape() ? HashDims(hash, *Shape()) : hash;
    case Kind::kTensor: return HashDims(hash, TensorDims());
    case Kind::kFunc: return HashMix(StringHash()(Func().name), Func().attrs.Hash());
    case Kind::kInts: return HashDims(hash, Ints());
    case Kind::kTypes:
      for (const DType dtype : Types()) hash = HashMix(hash, static_cast<uint64_t>(dtype));
      return hash;
    default: return hash;
  }
}

std::string_view KindName(Kind kind) {
  static constexpr std::array<std::string_view, 19> kNames = {
      "none",         "int",        "float",       "bool",         "string",    "type",        "shape",
      "tensor",       "func",       "placeholder", "list",         "list(int)", "list(float)", "list(bool)",
      "list(string)", "list(type)", "list(shape)", "list(tensor)", "list(func)"};
  return kNames[static_cast<size_t>(kind)];
}

std::string ToString(const AttrValue& value) {
  switch (value.kind()) {
    case Kind::kNone: return "<none>";
    case Kind::kInt: return std::to_string(value.Int());
    case Kind::kFloat: return fmt::format("{}", value.Float());
    case Kind::kBool: return value.Bool() ? "true" : "false";
    case Kind::kString: return '"' + value.String() + '"';
    case Kind::kType: return ToString(value.Type());
    case Kind::kShape: return ToString(value.Shape());
    case Kind::kTensor: return fmt::format("<tensor {}>", value.TensorDims());
    case Kind::kFunc:
      return value.Func().name + (value.Func().attrs.empty() ? "" : ToString(value.Func().attrs));
    case Kind::kPlaceholder: return '$' + value.Placeholder();
    case Kind::kEmptyList:
    case Kind::kInts: return ListToString(value.Ints());
    case Kind::kFloats: return ListToString(value.Floats());
    case Kind::kBools: return ListToString(value.Bools());
    case Kind::kStrings: return ListToString(value.Strings());
    case Kind::kTypes: return ListToString(value.Types());
    case Kind::kShapes: return ListToString(value.Shapes());
    case Kind::kTensors: return ListToString(value.Tensors());
    case Kind::kFuncs: return ListToString(value.Funcs());
  }
  return "";
}

std::string ToString(const AttrMap& attrs) {
  return ListToString(std::span(attrs.begin(), attrs.end()),
                      [](const AttrMap::Entry& entry) { return entry.first + "=" + ToString(entry.second); });
}

AttrMap::AttrMap(std::vector<Entry> entries) : entries_(std::move(entries)) {
  const auto out_of_order = [](const Entry& a, const Entry& b) { return a.first >= b.first; };
  if (std::adjacent_find(entries_.begin(), entries_.end(), out_of_order) == entries_.end()) return;
  std::stable_sort(entries_.begin(), entries_.end(),
                   [](const Entry& a, const Entry& b) { return a.first < b.first; });
  const auto same_name = [](const Entry& a, const Entry& b) { return a.first == b.first; };
  entries_.erase(entries_.begin(), std::unique(entries_.rbegin(), entries_.rend(), same_name).base());
}

const AttrValue* AttrMap::Find(std::string_view name) const {
  const auto found = LowerBound(entries_, name);
  return found != entries_.end() && found->first == name ? &found->second : nullptr;
}

const AttrValue& AttrMap::Get(std::string_view name) const {
  const AttrValue* value = Find(name);
  Require(value != nullptr, "the attr '{}' is missing", name);
  return *value;
}

void AttrMap::Set(std::string_view name, AttrValue value) {
  const auto found = LowerBound(entries_, name);
  if (found != entries_.end() && found->first == name) {
    found->second = std::move(value);
  } else {
    entries_.emplace(found, name, std::move(value));
  }
}

void AttrMap::Erase(std::string_view name) {
  const auto found = LowerBound(entries_, name);
  if (found != entries_.end() && found->first == name) entries_.erase(found);
}

uint64_t AttrMap::Hash() const {
  uint64_t hash = entries_.size();
  for (const auto& [name, value] : entries_) hash = HashMix(HashMix(hash, StringHash()(name)), value.Hash());
  return hash;
}

}  // namespace millrace

// What an op's schema makes of a node's attrs.

#include "proto/op_def.h"

namespace millrace {
namespace {

using Kind = AttrValue::Kind;

constexpr int kRefOffset = 100;

template <typename T>
void RequireAllowed(const AttrDef& attr, std::span<const T> values, const std::vector<T>& allowed) {
  for (const T& value : values) {
    if (std::find(allowed.begin(), allowed.end(), value) != allowed.end()) continue;
    Fail(Code::kInvalidArgument, "Value for attr '{}' of {} is not in the list of allowed values: {}",
         attr.name, AttrValue(value), attr.allowed_values);
  }
}

void ValidateTypes(const AttrDef& attr, std::span<const DType> dtypes) {
  for (const DType dtype : dtypes) {
    const auto number = static_cast<int>(dtype);
    Require(number > 0 && number < kRefOffset, "the attr '{}' cannot be of {}", attr.name, dtype);
  }
  if (attr.allowed_values.is_list()) RequireAllowed(attr, dtypes, attr.allowed_values.Types());
}

void ValidateStrings(const AttrDef& attr, std::span<const std::string> strings) {
  if (attr.allowed_values.is_list()) RequireAllowed(attr, strings, attr.allowed_values.Strings());
}

ArgTypes FlatTypes(const std::vector<ArgDef>& args, const AttrMap& attrs) {
  ArgTypes types;
  for (const ArgDef& arg : args) {
    const auto typed = [&](DType number) {
      const ArgType type = DecodeRefType(number);
      return ArgType{type.dtype, type.is_ref || arg.is_ref};
    };
    if (!arg.type_list_attr.empty()) {
      for (const DType dtype : attrs.Get(arg.type_list_attr).Types()) types.push_back(typed(dtype));
    } else {
      const DType dtype = arg.type_attr.empty() ? arg.type : attrs.Get(arg.type_attr).Type();
      types.resize(types.size() + ArgLength(arg, attrs), typed(dtype));
    }
    Require(types.size() <= kMaxArgumentCount, "a node may have at most {} inputs or outputs",
            kMaxArgumentCount);
  }
  return types;
}

ArgRange FindRange(const OpDef& op, const std::vector<ArgDef>& args, const AttrMap& attrs,
                   std::string_view name) {
  int64_t first = 0;
  for (const ArgDef& arg : args) {
    const int64_t last = first + ArgLength(arg, attrs);
    if (arg.name == name) return {static_cast<int>(first), static_cast<int>(last)};
    first = last;
  }
  Fail(Code::kInvalidArgument, "{} has no {} named '{}'", op.name, &args == &op.inputs ? "input" : "output",
       name);
}

}  // namespace

ArgType DecodeRefType(DType number) {
  const auto value = static_cast<int>(number);
  return value > kRefOffset ? ArgType{static_cast<DType>(value - kRefOffset), true} : ArgType{number, false};
}

DType EncodeRefType(ArgType type) {
  return static_cast<DType>(static_cast<int>(type.dtype) + (type.is_ref ? kRefOffset : 0));
}

void FillDefaultAttrs(const OpDef& op, AttrMap& attrs) {
  for (const AttrDef& attr : op.attrs) {
    if (attr.has_default() && attrs.Find(attr.name) == nullptr) attrs.Set(attr.name, attr.default_value);
  }
}

void ValidateAttr(const AttrDef& attr, const AttrValue& value) {
  const std::string_view kind = KindName(value.kind());
  Require(value.kind() == Kind::kEmptyList ? attr.type.starts_with(kind) : attr.type == kind,
          "the attr '{}' must be of type {}, not {}", attr.name, attr.type, kind);
  if (attr.minimum && value.is_list()) {
    Require(static_cast<int64_t>(value.list_size()) >= *attr.minimum,
            "Length for attr '{}' of {} must be at least minimum {}", attr.name, value.list_size(),
            *attr.minimum);
  } else if (attr.minimum) {
    Require(value.Int() >= *attr.minimum, "Value for attr '{}' of {} must be at least minimum {}", attr.name,
            value.Int(), *attr.minimum);
  }
  switch (value.kind()) {
    case Kind::kType: return ValidateTypes(attr, std::initializer_list<DType>{value.Type()});
    case Kind::kTypes: return ValidateTypes(attr, value.Types());
    case Kind::kString: return ValidateStrings(attr, {&value.String(), 1});
    case Kind::kStrings: return ValidateStrings(attr, value.Strings());
    default: return;
  }
}

void ValidateAttrs(const OpDef& op, const AttrMap& attrs) {
  for (const AttrDef& attr : op.attrs) {
    const AttrValue* value = attrs.Find(attr.name);
    Require(value != nullptr, "NodeDef missing attr '{}' of {}", attr.name, op.name);
    // A graph that is to become a function may leave the value to that function's caller.
    if (value->kind() == Kind::kPlaceholder) continue;
    const bool is_unset_list = value->kind() == Kind::kNone && attr.type.starts_with("list");
    ValidateAttr(attr, is_unset_list ? AttrValue(Dims()) : *value);
  }
}

int ArgLength(const ArgDef& arg, const AttrMap& attrs) {
  if (!arg.is_list()) return 1;
  const int64_t length = arg.number_attr.empty() ? std::ssize(attrs.Get(arg.type_list_attr).Types())
                                                 : attrs.Get(arg.number_attr).Int();
  Require(length >= 0 && length <= kMaxArgumentCount, "'{}' cannot be a list of {} tensors", arg.name,
          length);
  return static_cast<int>(length);
}

ArgTypes InputTypes(const OpDef& op, const AttrMap& attrs) { return FlatTypes(op.inputs, attrs); }
ArgTypes OutputTypes(const OpDef& op, const AttrMap& attrs) { return FlatTypes(op.outputs, attrs); }

ArgRange InputRange(const OpDef& op, const AttrMap& attrs, std::string_view name) {
  return FindRange(op, op.inputs, attrs, name);
}

ArgRange OutputRange(const OpDef& op, const AttrMap& attrs, std::string_view name) {
  return FindRange(op, op.outputs, attrs, name);
}

void InferAttrsFromArg(const ArgDef& arg, std::span<const DType> dtypes, AttrMap& attrs) {
  const auto is_open = [&](const std::string& name) { return !name.empty() && attrs.Find(name) == nullptr; };
  if (is_open(arg.type_attr) && !dtypes.empty()) attrs.Set(arg.type_attr, dtypes[0]);
  if (is_open(arg.number_attr)) attrs.Set(arg.number_attr, static_cast<int64_t>(dtypes.size()));
  if (is_open(arg.type_list_attr))
    attrs.Set(arg.type_list_attr, std::vector<DType>(dtypes.begin(), dtypes.end()));
}

}  // namespace millrace

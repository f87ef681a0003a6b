// Reads op_schemas.txt, which tools/generate_op_schemas.py writes. It has one line for each op, in order:
//
//   Name | inputs | outputs | attrs | flags
//
// An argument is `name:dtype`, with `$T` for a dtype in the attr T, `@T` for a list of dtypes, `N*` in front
// for N tensors, and `&` in front of that for a ref. An attr is `name:type>least{allowed}=default`, of which
// the last three parts are optional. Lists are `[a,b]`, strings quoted and percent-encoded, shapes `(2x3)` or
// `?`, and tensors `dtype;shape;value;value`.

#include <charconv>
#include <mutex>
#include <unordered_map>

#include "base/text.h"
#include "proto/op_def.h"

namespace millrace {
namespace {

constexpr char kSchemaText[] =
#include "op_schemas.inc"
    ;
constexpr std::string_view kSchemas(kSchemaText, sizeof(kSchemaText) - 1);

bool TakePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view Unwrap(std::string_view text) { return text.substr(1, text.size() - 2); }

template <typename List, typename Read>
List ReadList(std::string_view text, char separator, const Read& read) {
  List values;
  while (!text.empty()) {
    const std::string_view item = TakeUntil(text, separator);
    if (!item.empty()) values.push_back(read(item));
  }
  return values;
}

template <typename Number>
Number ReadNumber(std::string_view text) {
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

bool ReadBool(std::string_view text) { return text == "true"; }

DType ReadDType(std::string_view text) {
  constexpr int kMostDTypes = 64;
  for (int number = 1; number < kMostDTypes; ++number) {
    if (ToString(static_cast<DType>(number)) == text) return static_cast<DType>(number);
  }
  Fail(Code::kInternal, "the op schemas name the unknown dtype {}", text);
}

std::string ReadString(std::string_view quoted) {
  std::string_view text = Unwrap(quoted);
  std::string decoded(TakeUntil(text, '%'));
  while (!text.empty()) {
    uint8_t byte = 0;
    std::from_chars(text.data(), text.data() + 2, byte, 16);
    decoded += static_cast<char>(byte);
    decoded += TakeUntil(text, '%').substr(2);
  }
  return decoded;
}

PartialShape ReadShape(std::string_view text) {
  if (text == "?") return std::nullopt;
  return ReadList<Dims>(Unwrap(text), 'x', ReadNumber<int64_t>);
}

Tensor ReadTensor(std::string_view text) {
  const DType dtype = ReadDType(TakeUntil(text, ';'));
  const Dims dims = ReadShape(TakeUntil(text, ';')).value_or(Dims());
  return Tensor::FromInts(dtype, dims, ReadList<Dims>(text, ';', ReadNumber<int64_t>));
}

FunctionAttr ReadFunction(std::string_view text) { return {std::string(text), {}}; }

template <typename T, typename List = std::vector<T>>
AttrValue ReadOneOrList(std::string_view text, T (*read)(std::string_view)) {
  if (text.starts_with('[') || text.starts_with('{')) return ReadList<List>(Unwrap(text), ',', read);
  return read(text);
}

AttrValue ReadValue(std::string_view type, std::string_view text) {
  if (TakePrefix(type, "list(")) type.remove_suffix(1);
  if (type == "int") return ReadOneOrList<int64_t, Dims>(text, ReadNumber<int64_t>);
  if (type == "float") return ReadOneOrList(text, ReadNumber<float>);
  if (type == "bool") return ReadOneOrList(text, ReadBool);
  if (type == "string") return ReadOneOrList(text, ReadString);
  if (type == "type") return ReadOneOrList(text, ReadDType);
  if (type == "shape") return ReadOneOrList(text, ReadShape);
  if (type == "tensor") return ReadOneOrList(text, ReadTensor);
  return ReadOneOrList(text, ReadFunction);
}

AttrDef ReadAttr(std::string_view text) {
  AttrDef attr;
  attr.name = TakeUntil(text, ':');
  std::string_view limits = TakeUntil(text, '=');
  attr.type = limits.substr(0, limits.find_first_of(">{"));
  limits.remove_prefix(attr.type.size());
  if (TakePrefix(limits, ">")) attr.minimum = ReadNumber<int64_t>(limits);
  if (limits.ends_with('}')) attr.allowed_values = ReadValue(attr.type, limits.substr(limits.find('{')));
  if (!text.empty()) attr.default_value = ReadValue(attr.type, text);
  return attr;
}

ArgDef ReadArg(std::string_view text) {
  ArgDef arg;
  arg.name = TakeUntil(text, ':');
  arg.is_ref = TakePrefix(text, "&");
  if (text.find('*') != std::string_view::npos) arg.number_attr = TakeUntil(text, '*');
  if (TakePrefix(text, "$")) {
    arg.type_attr = text;
  } else if (TakePrefix(text, "@")) {
    arg.type_list_attr = text;
  } else {
    arg.type = ReadDType(text);
  }
  return arg;
}

OpDef ReadOp(std::string_view line) {
  OpDef op;
  op.name = TakeUntil(line, ' ');
  TakeUntil(line, '|');
  op.inputs = ReadList<std::vector<ArgDef>>(TakeUntil(line, '|'), ' ', ReadArg);
  op.outputs = ReadList<std::vector<ArgDef>>(TakeUntil(line, '|'), ' ', ReadArg);
  op.attrs = ReadList<std::vector<AttrDef>>(TakeUntil(line, '|'), ' ', ReadAttr);
  while (!line.empty()) {
    std::string_view flag = TakeUntil(line, ' ');
    op.is_stateful |= flag == "stateful";
    op.is_commutative |= flag == "commutative";
    op.is_aggregate |= flag == "aggregate";
    op.allows_uninitialized_input |= flag == "uninitialized_input";
    op.is_distributed_communication |= flag == "distributed";
    if (TakePrefix(flag, "deprecated=")) op.deprecated_since = ReadNumber<int>(flag);
  }
  return op;
}

std::string_view NameOf(std::string_view line) { return TakeUntil(line, ' '); }

// Bisects the text itself, so that start-up builds no index and touches few of its pages.
std::string_view FindLine(std::string_view name) {
  for (std::string_view lines = kSchemas; !lines.empty();) {
    const size_t start = lines.substr(0, lines.size() / 2).rfind('\n') + 1;
    std::string_view later = lines.substr(start);
    const std::string_view line = TakeUntil(later, '\n');
    if (NameOf(line) == name) return line;
    lines = NameOf(line) < name ? later : lines.substr(0, start);
  }
  return {};
}

}  // namespace

const OpDef* FindOpDef(std::string_view name) {
  // Never destroyed, since other threads may still build graphs while the process exits.
  static auto& decoded = *new std::unordered_map<std::string_view, OpDef>();
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const auto found = decoded.find(name); found != decoded.end()) return &found->second;
  const std::string_view line = FindLine(name);
  return line.empty() ? nullptr : &decoded.emplace(NameOf(line), ReadOp(line)).first->second;
}

const OpDef& GetOpDef(std::string_view name) {
  const OpDef* op = FindOpDef(name);
  if (op == nullptr) Fail(Code::kNotFound, "Op type not registered '{}'", name);
  return *op;
}

std::vector<std::string_view> AllOpNames() {
  return ReadList<std::vector<std::string_view>>(kSchemas, '\n', NameOf);
}

}  // namespace millrace

#include "eager/operation.h"

#include <algorithm>
#include <array>

namespace millrace::eager {
namespace {

// Spares the common ops a lock and a full hash.
const OpDef* FindRecentOpDef(std::string_view name) {
  thread_local std::array<const OpDef*, 64> recent = {};
  if (name.empty()) return nullptr;
  const OpDef*& entry =
      recent[(name.size() * 7 + name.front() * 3 + name.back() + name[name.size() / 2]) % recent.size()];
  if (entry == nullptr || entry->name != name) entry = FindOpDef(name);
  return entry;
}

}  // namespace

Operation::Operation(const FunctionLibrary& library, std::string_view name) : op_def_(FindRecentOpDef(name)) {
  if (op_def_ != nullptr) return;
  function_ = library.Find(name);
  if (!function_) Fail(Code::kNotFound, "'{}' is neither an op nor a function of this context", name);
  op_def_ = &function_->signature;
}

void Operation::AddInputList(std::span<Handle* const> list) {
  const int first = static_cast<int>(inputs_.size());
  lists_.push_back({first, first + static_cast<int>(list.size())});
  for (Handle* input : list) inputs_.Add(input);
}

void Operation::SetAttr(std::string_view name, AttrValue value) {
  if (attrs_.Find(name) == nullptr && !FollowsFromInputs(name)) attrs_.Set(name, std::move(value));
}

bool Operation::FollowsFromInputs(std::string_view attr) const {
  const ArgRange* list = lists_.begin();
  int first = 0;
  for (const ArgDef& arg : op_def_->inputs) {
    // After a list whose tensors were added one by one, only the attrs tell which input goes where.
    const bool is_given =
        arg.is_list() ? list != lists_.end() && list->first == first : first < std::ssize(inputs_);
    if (!is_given) return false;
    const int last = arg.is_list() ? (list++)->last : first + 1;
    if (attr == arg.number_attr || attr == arg.type_list_attr || (attr == arg.type_attr && last > first))
      return true;
    first = last;
  }
  return false;
}

int Operation::LengthOf(const ArgDef& arg, int first, const AttrMap& known) const {
  if (!arg.is_list()) return 1;
  if (known.Find(arg.number_attr.empty() ? arg.type_list_attr : arg.number_attr))
    return ArgLength(arg, known);
  // A list whose tensors were added one by one takes what the later arguments leave.
  const auto later = static_cast<int>(&op_def_->inputs.back() - &arg);
  return std::max(0, static_cast<int>(inputs_.size()) - first - later);
}

AttrMap Operation::AllAttrs() const {
  AttrMap all = attrs_;
  const ArgRange* list = lists_.begin();
  int first = 0;
  for (const ArgDef& arg : op_def_->inputs) {
    while (list != lists_.end() && list->first < first) ++list;
    const bool was_list = arg.is_list() && list != lists_.end() && list->first == first;
    const int last = was_list ? (list++)->last : first + LengthOf(arg, first, all);
    if (last > std::ssize(inputs_)) break;
    std::vector<DType> dtypes;
    for (; first < last; ++first) dtypes.push_back(inputs_[first]->dtype());
    InferAttrsFromArg(arg, dtypes, all);
  }
  FillDefaultAttrs(*op_def_, all);
  return all;
}

}  // namespace millrace::eager

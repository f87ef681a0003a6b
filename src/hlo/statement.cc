#include "hlo/statement.h"

#include "ir/text/values.h"

namespace millrace::hlo {

void Statement::RequireOperands(size_t count) const {
  Require(operands.size() == count, "{} takes {} operands, got {}", syntax.opcode.text, count,
          operands.size());
}

const Nest& Statement::Operand(size_t index) const {
  Require(index < operands.size(), "{} needs more than {} operands", syntax.opcode.text, operands.size());
  return *operands[index];
}

std::vector<Nest> Statement::Operands(size_t first) const {
  std::vector<Nest> nests;
  for (size_t i = first; i < operands.size(); ++i) nests.push_back(*operands[i]);
  return nests;
}

Values Statement::Arrays(size_t first, size_t last) const {
  Values arrays;
  for (size_t i = first; i < last; ++i) arrays.push_back(Array(i));
  return arrays;
}

const Term* Statement::Find(std::string_view name) const {
  for (const ir::text::Attribute& attribute : syntax.attributes) {
    if (attribute.name == name) return &attribute.value;
  }
  return nullptr;
}

const Term& Statement::Get(std::string_view name) const {
  const Term* term = Find(name);
  Require(term != nullptr, "{} needs the attribute {}", syntax.opcode.text, name);
  return *term;
}

bool Statement::Flag(std::string_view name, bool otherwise) const {
  const Term* term = Find(name);
  return term != nullptr ? ir::text::ToLiteral(*term, {DType::kBool, {}}).item<bool>() : otherwise;
}

Dims Statement::Ints(std::string_view name) const {
  const Term* term = Find(name);
  return term != nullptr ? ToInts(*term) : Dims();
}

std::vector<Dims> Statement::IntLists(std::string_view name) const {
  std::vector<Dims> lists;
  if (const Term* term = Find(name)) {
    for (const Term& list : ItemsOf(*term, "{")) lists.push_back(ToInts(list));
  }
  return lists;
}

ir::Window Statement::Window() const {
  const Term* term = Find("window");
  return term != nullptr ? ToWindow(*term) : ir::Window();
}

int Statement::Axis() const {
  const Dims axes = ToInts(Get("dimensions"));
  Require(axes.size() == 1 && axes[0] >= 0 && axes[0] < kMaxRank, "{} takes one dimension, got {}",
          syntax.opcode.text, axes);
  return static_cast<int>(axes[0]);
}

}  // namespace millrace::hlo

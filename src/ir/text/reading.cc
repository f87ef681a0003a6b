#include "ir/text/reading.h"

#include <algorithm>

#include "ir/text/values.h"

namespace millrace::ir::text {

void RethrowAt(const Token& token) {
  const Error error = CurrentError();
  if (error.message().starts_with("line ")) throw error;
  const Code code = error.code() == Code::kUnimplemented ? error.code() : Code::kInvalidArgument;
  Fail(code, "line {}, column {}: {}", token.line, token.column, error.message());
}

const Statement& RootOf(const Block& block) {
  if (block.statements.empty()) FailAt(block.name, "a computation needs an instruction");
  const Statement* root = nullptr;
  for (const Statement& statement : block.statements) {
    if (!statement.is_root) continue;
    if (root != nullptr) FailAt(root->name, "a computation has one ROOT");
    root = &statement;
  }
  return root != nullptr ? *root : block.statements.back();
}

std::vector<const Statement*> ParametersOf(const Block& block) {
  std::vector<std::pair<int64_t, const Statement*>> numbered;
  for (const Statement& statement : block.statements) {
    if (statement.opcode == "parameter") numbered.emplace_back(ToInt(OnlyArgument(statement)), &statement);
  }
  std::sort(numbered.begin(), numbered.end());
  std::vector<const Statement*> parameters;
  for (const auto& [number, statement] : numbered) {
    if (number != std::ssize(parameters))
      FailExpecting(fmt::format("parameter {}", parameters.size()), OnlyArgument(*statement).token);
    parameters.push_back(statement);
  }
  return parameters;
}

const Term& OnlyArgument(const Statement& statement) {
  const Term& arguments = statement.arguments;
  if (arguments.items.size() != 1) FailAt(arguments.token, "expected one argument");
  return arguments.items[0];
}

void ReadDirection(const Token& token, Instruction& x) {
  constexpr std::string_view kDirections[] = {"EQ", "NE", "LT", "LE", "GT", "GE"};
  const size_t direction = ToChoice(token, kDirections, "a direction");
  const bool is_mirrored = direction >= 4;
  if (is_mirrored) std::reverse(x.operands.begin(), x.operands.end());
  x.opcode = static_cast<Opcode>(static_cast<size_t>(Opcode::kEqual) + direction - (is_mirrored ? 2 : 0));
}

void ReadSlice(const Term& term, Instruction& x) {
  x.type.dims.clear();
  for (const Term& range : ItemsOf(term, "{")) {
    const std::vector<Term>& parts = ItemsOf(range, "[");
    if ((parts.size() != 3 && parts.size() != 5) || parts[1].token != ":" || parts.end()[-2].token != ":") {
      FailAt(range.token, "expected [start:limit] or [start:limit:stride]");
    }
    const int64_t start = ToInt(parts[0]);
    const int64_t limit = ToInt(parts[2]);
    const int64_t stride = parts.size() == 5 ? ToInt(parts[4]) : 1;
    if (start < 0 || limit < start || stride <= 0)
      FailAt(range.token, "a range must run forwards from 0 or later");
    x.attributes.dimensions.push_back(start);
    x.attributes.strides.push_back(stride);
    x.type.dims.push_back(CeilDiv(limit - start, stride));
  }
}

}  // namespace millrace::ir::text

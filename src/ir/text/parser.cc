#include <algorithm>

#include "ir/builder.h"
#include "ir/text.h"
#include "ir/text/reading.h"
#include "ir/text/spelling.h"
#include "ir/text/values.h"
#include "ir/verifier.h"

// Gives the statements of ir/text/syntax.h the meaning of this IR, one instruction each.

namespace millrace::ir {
namespace text {
namespace {

Opcode ToOpcode(const Token& token) {
  for (size_t number = 0; number < std::size(kOpcodes); ++number) {
    if (token == NameOf(static_cast<Opcode>(number))) return static_cast<Opcode>(number);
  }
  FailExpecting("an opcode", token);
}

Code ToCode(const Token& token) {
  for (int number = 0; number <= static_cast<int>(Code::kUnauthenticated); ++number) {
    if (token == CodeName(static_cast<Code>(number))) return static_cast<Code>(number);
  }
  FailExpecting("a status code", token);
}

OriginPtr ToOrigin(const Term& metadata) {
  Origin origin;
  for (const Attribute& attribute : ToAttributes(metadata)) {
    if (attribute.name == "op_name") origin.node = Unquote(attribute.value.token);
    if (attribute.name == "op_type") origin.op = Unquote(attribute.value.token);
  }
  return std::make_shared<const Origin>(std::move(origin));
}

void RequireShape(const Shape& written, std::span<const Instruction* const> values, bool is_tuple) {
  const std::span<const Shape> shapes = is_tuple ? std::span(written.elements) : std::span(&written, 1);
  if (written.is_tuple() != is_tuple || shapes.size() != values.size()) {
    FailExpecting(is_tuple ? fmt::format("a tuple of {}", values.size()) : "an array type", written.token);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (ToType(shapes[i]) == values[i]->type) continue;
    FailAt(shapes[i].token,
           fmt::format("the type is {}, not {}", TypeText(values[i]->type), TypeText(ToType(shapes[i]))));
  }
}

class BlockReader {
 public:
  explicit BlockReader(const Scope<ComputationPtr>& callees) : callees_(callees) {}

  ComputationPtr Read(const Block& block) {
    const Statement& root = RootOf(block);
    for (const Statement* parameter : ParametersOf(block)) Define(*parameter);
    for (const Statement& statement : block.statements) {
      if (statement.opcode != "parameter" && (&statement != &root || root.opcode != "tuple"))
        Define(statement);
    }
    return At(root.name, [&] { return builder_.Finish(ReadResults(root)); });
  }

 private:
  Values ReadResults(const Statement& root) const {
    if (root.opcode != "tuple") return {values_.Find(root.name)};
    Values results;
    std::vector<const Instruction*> elements;
    for (const Token& name : root.OperandNames()) {
      elements.push_back(results.emplace_back(values_.Find(name)).get());
    }
    RequireShape(root.shape, elements, true);
    return results;
  }

  void Define(const Statement& statement) {
    const Value value = At(statement.opcode, [&] { return builder_.Add(ReadInstruction(statement)); });
    const Instruction* x = value.get();
    if (x->opcode == Opcode::kCheck) {
      RequireShape(statement.shape, {}, true);
    } else if (!x->attributes.callees.empty()) {
      RequireShape(statement.shape, x->attributes.callees.back()->results(), true);
    } else {
      RequireShape(statement.shape, {&x, 1}, false);
    }
    values_.Define(statement.name, value);
  }

  Instruction ReadInstruction(const Statement& statement) const {
    Instruction x = {.opcode = ToOpcode(statement.opcode)};
    if (!statement.shape.is_tuple()) x.type = ToType(statement.shape);
    if (x.opcode == Opcode::kConstant) {
      x.literal = ToLiteral(OnlyArgument(statement), ToType(statement.shape));
    } else if (x.opcode != Opcode::kParameter) {
      for (const Token& name : statement.OperandNames()) x.operands.push_back(values_.Find(name).get());
    }
    ReadAttributes(statement, x);
    return x;
  }

  void ReadAttributes(const Statement& statement, Instruction& x) const {
    std::vector<Attribute> left = statement.attributes;
    const auto take = [&](std::string_view name) -> std::optional<Term> {
      const auto found =
          std::find_if(left.begin(), left.end(), [&](const Attribute& a) { return a.name == name; });
      if (found == left.end()) return std::nullopt;
      Term value = std::move(found->value);
      left.erase(found);
      return value;
    };
    for (const Field field : FieldsOf(x.opcode)) {
      const std::string_view name = kFieldNames[static_cast<int>(field)];
      if (const std::optional<Term> value = take(name)) {
        ReadField(field, *value, x);
      } else if (field == Field::kGroups) {
        x.attributes.number = 1;
      } else {
        FailAt(statement.opcode, fmt::format("{} needs the attribute {}", statement.opcode.text, name));
      }
    }
    if (const std::optional<Term> metadata = take("metadata")) x.origin = ToOrigin(*metadata);
    if (!left.empty()) FailExpecting(fmt::format("an attribute of {}", statement.opcode.text), left[0].name);
  }

  void ReadField(Field field, const Term& value, Instruction& x) const {
    Attributes& attributes = x.attributes;
    const Token& token = value.token;
    switch (field) {
      case Field::kDirection: ReadDirection(token, x); break;
      case Field::kDimensions: attributes.dimensions = ToInts(value); break;
      case Field::kIotaDimension: attributes.dimensions = {ToInt(value)}; break;
      case Field::kSlice: ReadSlice(value, x); break;
      case Field::kPadding: attributes.window = ToPadding(value); break;
      case Field::kWindow: attributes.window = ToWindow(value); break;
      case Field::kGroups:
      case Field::kIndex: attributes.number = ToInt(value); break;
      case Field::kCombiner:
        attributes.combiner = static_cast<Combiner>(ToChoice(token, kCombinerNames, "a combiner"));
        break;
      case Field::kFft:
        attributes.fft = static_cast<FftKind>(ToChoice(token, kFftNames, "an FFT type"));
        break;
      case Field::kCode: attributes.code = ToCode(token); break;
      case Field::kMessage: attributes.message = Unquote(token); break;
      case Field::kCondition:
      case Field::kBody: attributes.callees.push_back(callees_.Find(token)); break;
      case Field::kBranches:
        for (const Term& name : ItemsOf(value, "{")) attributes.callees.push_back(callees_.Find(name.token));
    }
  }

  const Scope<ComputationPtr>& callees_;
  Builder builder_;
  Scope<Value> values_;
};

}  // namespace
}  // namespace text

ComputationPtr Parse(std::string_view source) {
  text::Scope<ComputationPtr> defined;
  Verifier verifier;
  ComputationPtr entry;
  ComputationPtr last;
  for (const text::Block& block : text::ParseBlocks(source)) {
    if (block.is_entry && entry) text::FailAt(block.name, "a module has one ENTRY");
    last = text::BlockReader(defined).Read(block);
    text::At(block.name, [&] { verifier.Verify(*last); });
    defined.Define(block.name, last);
    if (block.is_entry) entry = last;
  }
  return entry ? entry : last;
}

}  // namespace millrace::ir

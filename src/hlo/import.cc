#include "hlo/import.h"

#include "hlo/statement.h"
#include "ir/text/values.h"

namespace millrace::hlo {
namespace {

namespace text = ir::text;

// Calls are inlined, so this bounds the memory that a short text can ask for, at about 1 GB.
constexpr size_t kMostInstructions = 1 << 21;
// A short name can stand for a wide tuple, which is copied wherever it is passed.
constexpr size_t kMostPassedElements = 1 << 22;

size_t ElementsIn(const Nest& value) {
  if (!value.is_tuple()) return 0;
  size_t count = value.elements().size();
  for (const Nest& element : value.elements()) count += ElementsIn(element);
  return count;
}

Shape ToShape(const text::Shape& written) {
  if (!written.is_tuple()) {
    const ir::Type type = ToType(written);
    if (!kPlain.Has(type.dtype)) FailExpecting("an element type", written.token);
    return type;
  }
  std::vector<Shape> elements;
  for (const text::Shape& element : written.elements) elements.push_back(ToShape(element));
  return Shape::Tuple(std::move(elements));
}

class BlockReader {
 public:
  BlockReader(const text::Scope<FunctionPtr>& callees, int replicas, size_t& passed_elements)
      : callees_(callees), builder_(replicas), passed_elements_(passed_elements) {}

  FunctionPtr Read(const text::Block& block) {
    const text::Statement& root = RootOf(block);
    for (const text::Statement* parameter : ParametersOf(block)) {
      values_.Define(parameter->name,
                     At(parameter->opcode, [&] { return builder_.Parameter(ToShape(parameter->shape)); }));
    }
    for (const text::Statement& statement : block.statements) {
      if (statement.opcode == "parameter") continue;
      values_.Define(statement.name, At(statement.opcode, [&] { return ValueOf(statement); }));
    }
    return builder_.Finish(values_.Find(root.name));
  }

 private:
  Nest ValueOf(const text::Statement& syntax) {
    Statement statement = {syntax, builder_, callees_, ToShape(syntax.shape)};
    if (syntax.opcode != "constant") {
      for (const text::Token& name : syntax.OperandNames()) statement.operands.push_back(&values_.Find(name));
    }
    for (size_t i = 0; i < statement.operands.size() && syntax.opcode != "get-tuple-element"; ++i) {
      passed_elements_ += ElementsIn(*statement.operands[i]);
      Require(passed_elements_ <= kMostPassedElements, "the module passes on more than {} elements of tuples",
              kMostPassedElements);
    }
    Nest value = Interpret(statement);
    if (const Shape shape = ShapeOf(value); shape != statement.shape)
      FailAt(syntax.shape.token, fmt::format("the shape is {}, not {}", shape, statement.shape));
    return value;
  }

  const text::Scope<FunctionPtr>& callees_;
  FunctionBuilder builder_;
  text::Scope<Nest> values_;
  size_t& passed_elements_;
};

}  // namespace

FunctionPtr Import(std::string_view source, int replicas) {
  text::Scope<FunctionPtr> defined;
  FunctionPtr entry;
  bool is_marked = false;
  size_t instructions = 0;
  size_t passed_elements = 0;
  for (const text::Block& block : text::ParseBlocks(source)) {
    if (block.is_entry && is_marked) FailAt(block.name, "a module has one ENTRY");
    const FunctionPtr function = BlockReader(defined, replicas, passed_elements).Read(block);
    instructions += function->computation->size();
    if (instructions > kMostInstructions)
      FailAt(block.name, "the module is too large with its calls inlined");
    defined.Define(block.name, function);
    if (!is_marked) entry = function;
    is_marked = is_marked || block.is_entry;
  }
  return entry;
}

}  // namespace millrace::hlo

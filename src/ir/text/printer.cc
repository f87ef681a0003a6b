#include <unordered_map>

#include "ir/text.h"
#include "ir/text/spelling.h"
#include "ir/text/values.h"

namespace millrace::ir {
namespace text {
namespace {

using Instructions = std::span<const Instruction* const>;

std::string TupleText(Instructions elements) {
  return "(" + Join(elements.size(), ", ", [&](size_t i) { return TypeText(elements[i]->type); }) + ")";
}

std::string ShapeText(const Instruction& x) {
  if (x.type.dtype != DType::kInvalid) return TypeText(x.type);
  return x.attributes.callees.empty() ? "()" : TupleText(x.attributes.callees.back()->results());
}

std::string SliceText(const Instruction& x) {
  return Join(x.type.dims.size(), ", ", [&](size_t axis) {
    const int64_t start = x.attributes.dimensions[axis];
    const int64_t stride = x.attributes.strides[axis];
    const int64_t count = x.type.dims[axis];
    return fmt::format("[{}:{}{}]", start, count == 0 ? start : start + (count - 1) * stride + 1,
                       stride == 1 ? "" : ":" + std::to_string(stride));
  });
}

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  // Writes the computation after its callees, each of those once.
  void PrintBlock(const Computation& computation, bool is_entry) {
    if (block_names_.contains(&computation)) return;
    for (const auto& x : computation.instructions()) {
      for (const ComputationPtr& callee : x->attributes.callees) PrintBlock(*callee, false);
    }
    const std::string name = is_entry ? "ENTRY main" : fmt::format("callee.{}", block_names_.size());
    block_names_[&computation] = name;
    text_ += name + " {\n";
    PrintStatements(computation);
    text_ += is_entry ? "}\n" : "}\n\n";
  }

  std::string Finish() { return std::move(text_); }

 private:
  void PrintStatements(const Computation& computation) {
    std::vector<const Instruction*> order = computation.parameters();
    for (const auto& x : computation.instructions()) {
      if (x->opcode != Opcode::kParameter) order.push_back(x.get());
    }
    const std::vector<const Instruction*>& results = computation.results();
    names_.assign(computation.size(), "");
    for (size_t line = 0; line < order.size(); ++line) {
      const Instruction& x = *order[line];
      names_[x.id] = fmt::format("{}.{}", NameOf(x.opcode), line);
      text_ += fmt::format("  {}{} = {} {}({}){}\n", results.size() == 1 && results[0] == &x ? "ROOT " : "",
                           names_[x.id], ShapeText(x), NameOf(x.opcode), ArgumentsText(x), AttributesText(x));
    }
    if (results.size() != 1) {
      text_ += fmt::format("  ROOT results = {} tuple({})\n", TupleText(results), NamesText(results));
    }
  }

  std::string NamesText(Instructions instructions) const {
    return Join(instructions.size(), ", ", [&](size_t i) { return names_[instructions[i]->id]; });
  }

  std::string ArgumentsText(const Instruction& x) const {
    if (x.opcode == Opcode::kParameter) return std::to_string(x.attributes.number);
    if (x.opcode != Opcode::kConstant) return NamesText(x.operands);
    return x.literal.size() > options_.most_elements ? "{...}" : LiteralText(x.literal);
  }

  std::string AttributesText(const Instruction& x) const {
    std::string text;
    for (const Field field : FieldsOf(x.opcode)) {
      text += fmt::format(", {}={}", kFieldNames[static_cast<int>(field)], FieldText(x, field));
    }
    if (options_.origins && x.origin) {
      text += fmt::format(", metadata={{op_type={} op_name={}}}", Quote(x.origin->op), Quote(x.origin->node));
    }
    return text;
  }

  std::string FieldText(const Instruction& x, Field field) const {
    const Attributes& attributes = x.attributes;
    const auto dimension = [&](size_t i) { return std::to_string(attributes.dimensions[i]); };
    const auto callee = [&](size_t i) { return block_names_.at(attributes.callees[i].get()); };
    switch (field) {
      case Field::kDirection: return std::string(InfoOf(x.opcode).text);
      case Field::kDimensions: return "{" + Join(attributes.dimensions.size(), ",", dimension) + "}";
      case Field::kIotaDimension: return dimension(0);
      case Field::kSlice: return "{" + SliceText(x) + "}";
      case Field::kPadding: return PaddingText(attributes.window);
      case Field::kWindow: return WindowText(attributes.window);
      case Field::kGroups:
      case Field::kIndex: return std::to_string(attributes.number);
      case Field::kCombiner: return std::string(kCombinerNames[static_cast<int>(attributes.combiner)]);
      case Field::kFft: return std::string(kFftNames[static_cast<int>(attributes.fft)]);
      case Field::kCode: return std::string(CodeName(attributes.code));
      case Field::kMessage: return Quote(attributes.message);
      case Field::kCondition: return callee(0);
      case Field::kBody: return callee(1);
      default: return "{" + Join(attributes.callees.size(), ", ", callee) + "}";
    }
  }

  const PrintOptions& options_;
  std::string text_;
  std::unordered_map<const Computation*, std::string> block_names_;
  // By id, for the block at hand.
  std::vector<std::string> names_;
};

}  // namespace
}  // namespace text

std::string Print(const Computation& computation, const PrintOptions& options) {
  text::Printer printer(options);
  printer.PrintBlock(computation, true);
  return printer.Finish();
}

}  // namespace millrace::ir

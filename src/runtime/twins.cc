#include "runtime/twins.h"

#include <algorithm>

#include "base/hash.h"
#include "passes/subexpressions.h"

namespace millrace::runtime {
namespace {

// Whether its outputs follow from its attrs and the elements of its inputs, and running it does nothing else.
bool IsPure(const FlatNode& flat) {
  if (flat.role != ops::Role::kCompute || flat.kernel == nullptr || flat.num_outputs == 0) return false;
  const Node& node = *flat.node;
  const auto holds_state = [](ArgType type) { return type.is_ref || IsObject(type.dtype); };
  return !node.op_def().is_stateful && (!flat.inputs.empty() || node.op() == "Const") &&
         std::ranges::none_of(node.input_types(), holds_state) &&
         std::ranges::none_of(node.output_types(), holds_state);
}

// A large one is left alone: it may be too large to decode, which is for its kernel to say.
std::optional<uint64_t> HashOfSmallConstant(const FlatNode& constant) {
  try {
    const AttrMap& attrs = constant.node->attrs();
    const AttrValue& value = attrs.Get("value");
    if (ElementCount(value.TensorDims()) > passes::kSmallElements) return std::nullopt;
    return attrs.Hash() + passes::HashLiteral(value.AsTensor());
  } catch (const Error& error) {
    throw ir::AtOrigin(error, constant.origin.get());
  }
}

// Equal results mean equal sets.
uint64_t Union(uint64_t a, uint64_t b) {
  if (a == b || a == 0 || b == 0) return a | b;
  return HashMix(HashMix(1, std::min(a, b)), std::max(a, b));
}

}  // namespace

std::optional<int> Twins::Find(int id, bool is_eligible) {
  const FlatNode& node = graph_.nodes[id];
  Notes& notes = notes_[id];
  for (const int control : node.controls) notes.effects = Union(notes.effects, notes_.at(control).effects);
  for (const Port input : node.inputs) notes.effects = Union(notes.effects, notes_.at(input.node).effects);
  if (node.role == ops::Role::kForward) {
    for (size_t i = 0; is_eligible && i < node.inputs.size(); ++i)
      notes.sources.push_back(SourceOf(node.inputs[i]));
    return std::nullopt;
  }
  if (!IsPure(node)) {
    // Mixing equal words would give 0, which stands for no effects.
    notes.effects = HashMix(notes.effects, ~static_cast<uint64_t>(id));
    return std::nullopt;
  }
  const int first = is_eligible ? first_by_hash_.try_emplace(Hash(id), id).first->second : id;
  if (first == id || !AreAlike(first, id)) return std::nullopt;
  for (int i = 0; i < node.num_outputs; ++i) notes.sources.push_back({first, i});
  return first;
}

Port Twins::SourceOf(Port port) const {
  const auto& sources = notes_.at(port.node).sources;
  return port.index < std::ssize(sources) ? sources[port.index] : port;
}

uint64_t Twins::Hash(int id) const {
  const FlatNode& node = graph_.nodes[id];
  if (node.inputs.empty()) return HashOfSmallConstant(node).value_or(id);
  uint64_t hash = HashMix(StringHash()(node.node->op()) + node.node->attrs().Hash(), notes_.at(id).effects);
  for (const Port input : node.inputs) {
    const Port source = SourceOf(input);
    hash = HashMix(HashMix(hash, source.node), source.index);
  }
  return hash;
}

bool Twins::AreAlike(int first, int second) const {
  const FlatNode& a = graph_.nodes[first];
  const FlatNode& b = graph_.nodes[second];
  return a.node->op() == b.node->op() && a.device == b.device &&
         a.is_device_optional == b.is_device_optional && a.model_folder == b.model_folder &&
         (a.inputs.empty() || notes_.at(first).effects == notes_.at(second).effects) &&
         std::ranges::equal(a.inputs, b.inputs, [&](Port x, Port y) { return SourceOf(x) == SourceOf(y); }) &&
         a.node->attrs() == b.node->attrs();
}

}  // namespace millrace::runtime

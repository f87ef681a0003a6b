#include "loader/dependencies.h"

#include <unordered_set>

namespace millrace {

std::vector<const Node*> Dependencies(std::span<const Node* const> roots, std::span<const Output> fed) {
  const std::unordered_set<Output, OutputHash> given(fed.begin(), fed.end());
  std::unordered_set<const Node*> seen;
  std::vector<const Node*> found;
  const auto visit = [&](const Node* node) {
    if (seen.insert(node).second) found.push_back(node);
  };
  for (const Node* root : roots) visit(root);
  for (size_t next = 0; next < found.size(); ++next) {
    const Node* node = found[next];
    for (const Output input : node->inputs()) {
      if (!given.contains(input)) visit(input.node);
    }
    for (const Node* input : node->control_inputs()) visit(input);
  }
  return found;
}

}  // namespace millrace

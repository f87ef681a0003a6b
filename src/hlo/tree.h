#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/error.h"

namespace millrace::hlo {

// One leaf, or a tuple of trees. The IR has no tuples: it sees only the leaves, in order.
template <typename Leaf>
class Tree {
 public:
  Tree(Leaf leaf = {}) : leaf_(std::move(leaf)) {}

  static Tree Tuple(std::vector<Tree> elements) {
    constexpr int kDeepest = 64;
    Tree tuple;
    tuple.depth_ = 1;
    for (const Tree& element : elements) tuple.depth_ = std::max(tuple.depth_, element.depth_ + 1);
    Require(tuple.depth_ <= kDeepest, "tuples are nested more than {} deep", kDeepest);
    tuple.elements_ = std::move(elements);
    return tuple;
  }
  static Tree TupleOf(const std::vector<Leaf>& leaves) { return Tuple({leaves.begin(), leaves.end()}); }

  bool is_tuple() const { return depth_ > 0; }
  // These throw INVALID_ARGUMENT on the other kind of tree.
  const Leaf& leaf() const {
    Require(!is_tuple(), "expected an array, got a tuple");
    return leaf_;
  }
  const std::vector<Tree>& elements() const {
    Require(is_tuple(), "expected a tuple, got an array");
    return elements_;
  }
  const Tree& element(int64_t index) const {
    Require(static_cast<size_t>(index) < elements().size(), "a tuple of {} has no element {}",
            elements_.size(), index);
    return elements_[index];
  }

  void AppendLeaves(std::vector<Leaf>& leaves) const {
    if (!is_tuple()) leaves.push_back(leaf_);
    for (const Tree& element : elements_) element.AppendLeaves(leaves);
  }
  std::vector<Leaf> Leaves() const {
    std::vector<Leaf> leaves;
    AppendLeaves(leaves);
    return leaves;
  }

  // The same structure, with `convert` called on each leaf in order.
  template <typename Other, typename Convert>
  Tree<Other> Map(const Convert& convert) const {
    if (!is_tuple()) return Tree<Other>(convert(leaf_));
    std::vector<Tree<Other>> mapped;
    mapped.reserve(elements_.size());
    for (const Tree& element : elements_) mapped.push_back(element.template Map<Other>(convert));
    return Tree<Other>::Tuple(std::move(mapped));
  }
  // The same structure around as many other leaves.
  template <typename Other>
  Tree<Other> Around(std::vector<Other> leaves) const {
    size_t next = 0;
    return Map<Other>([&](const Leaf& /*leaf*/) { return std::move(leaves.at(next++)); });
  }

  friend bool operator==(const Tree& a, const Tree& b) {
    return a.depth_ == b.depth_ && a.leaf_ == b.leaf_ && a.elements_ == b.elements_;
  }

 private:
  Leaf leaf_;
  std::vector<Tree> elements_;
  int depth_ = 0;
};

}  // namespace millrace::hlo

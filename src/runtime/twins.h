#pragma once

#include <optional>
#include <unordered_map>

#include "runtime/flat_graph.h"

namespace millrace::runtime {

// Finds nodes that repeat an earlier one, as where two feature columns hash and look up the same text. The
// passes merge such work only within a segment, and only once it has been traced.
class Twins {
 public:
  explicit Twins(const FlatGraph& graph) : graph_(graph) {}

  // Is told of each node after those that it waits for. Returns an earlier node that gives the same outputs.
  // Both must be `eligible`, which takes at least that they run in every execution.
  std::optional<int> Find(int id, bool is_eligible);

 private:
  struct Notes {
    // A hash of the set of impure nodes that it waits for, or is. A file may be written between two reads.
    uint64_t effects = 0;
    // For a twin, or a node that only passes values on: the first ports known to have its outputs' values.
    SmallVector<Port, 1> sources;
  };

  Port SourceOf(Port port) const;
  uint64_t Hash(int id) const;
  bool AreAlike(int first, int second) const;

  const FlatGraph& graph_;
  std::unordered_map<int, Notes> notes_;
  // One node for each hash, so that the time stays linear whatever collides.
  std::unordered_map<uint64_t, int> first_by_hash_;
};

}  // namespace millrace::runtime

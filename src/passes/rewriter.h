#pragma once

#include <functional>
#include <optional>

#include "ir/builder.h"
#include "passes/pipeline.h"

namespace millrace::passes {

// What a rule puts in an instruction's place. By default nothing: the instruction stays.
struct Replacement {
  Replacement() = default;
  Replacement(ir::Value replacement) : value(replacement) {}
  // For a while or a conditional, a value for each element that is used. For a check, none, which removes it.
  Replacement(ir::Values replacements) : elements(std::move(replacements)) {}

  explicit operator bool() const { return value || elements; }

  ir::Value value;
  std::optional<ir::Values> elements;
};

// What a rule may know beyond the instruction and what lies above it.
class Surroundings {
 public:
  virtual bool HasOneUse(ir::Value x) const = 0;
  // Whether anything reads that element of the while or conditional at hand.
  virtual bool UsesElement(size_t position) const = 0;
  // The instruction of the given computation that the one at hand stands for; null if a rule made it.
  virtual const ir::Instruction* original() const = 0;

 protected:
  ~Surroundings() = default;
};

// Sees each live operation after its operands and callees have been rewritten, and builds any replacement
// with x.builder(). The rule then sees what it built, so it must make progress, and must not build on x.
using Rule = std::function<Replacement(ir::Value x, const Surroundings& around)>;

template <auto kFirst, auto... kOthers>
Replacement FirstOf(ir::Value x, const Surroundings& around) {
  if constexpr (sizeof...(kOthers) == 0) {
    return kFirst(x, around);
  } else {
    if (Replacement replacement = kFirst(x, around)) return replacement;
    return FirstOf<kOthers...>(x, around);
  }
}

struct RewriteLimits {
  int64_t rewrites = kNoLimit;
  // A rewrite can free a value that an earlier instruction had to share, which only another sweep sees.
  int sweeps = 1;
};

// Applies the rule throughout the computation and its callees, dropping dead code and merging common
// subexpressions on the way. New instructions take the origin of the one that they replace. A computation
// that nobody else holds is edited in place. If nothing changes, the same computation comes back.
ir::ComputationPtr Rewrite(ir::ComputationPtr computation, const Rule& rule, RewriteLimits limits = {});

}  // namespace millrace::passes

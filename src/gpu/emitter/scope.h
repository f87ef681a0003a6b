#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "gpu/fusion/groups.h"
#include "gpu/plan/plan_builder.h"

namespace millrace::gpu {

struct Place {
  View view;
  // The host counts it, and kernels are handed its value: the view's base.
  bool is_counter = false;
};

// Where the values of one computation are, while its groups are being turned into steps.
class Scope {
 public:
  Scope(PlanBuilder& plan, size_t instructions) : plan(plan), places_(instructions) {}

  // Null for what has to be computed.
  const Place* Find(const Instruction* x);
  // For a value that the fuser was told to keep in memory.
  View Stored(const Instruction* x);
  void Bind(const Instruction* x, Place place) { places_[x->id] = std::move(place); }

  PlanBuilder& plan;
  // The results of loops and conditionals.
  std::unordered_map<const Instruction*, std::vector<View>> tuples;

 private:
  std::vector<std::optional<Place>> places_;
};

}  // namespace millrace::gpu

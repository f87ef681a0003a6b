#pragma once

#include <optional>
#include <vector>

#include "passes/loop.h"

namespace millrace::passes {

// An integer that is start + step * t in iteration t, and never wraps.
struct Progression {
  int64_t start = 0;
  int64_t step = 0;

  int64_t At(int64_t iteration) const { return start + step * iteration; }
  friend Progression operator-(Progression a, Progression b) { return {a.start - b.start, a.step - b.step}; }
  friend bool operator==(Progression, Progression) = default;
};
using Progressions = std::vector<std::optional<Progression>>;

// What is known of a loop whose condition bounds a counter: state that starts at a constant and steps by
// another.
struct TripCount {
  int64_t most = 0;
  // Whether nothing else can end the loop sooner.
  bool is_exact = false;
  // By position in the state. They hold up to and including iteration `most`, where the loop ends.
  Progressions counters;
  // By id in the body.
  Progressions values;
};

std::optional<TripCount> CountTrips(const Loop& loop);

}  // namespace millrace::passes

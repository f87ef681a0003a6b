#pragma once

#include "gradients/scope.h"

namespace millrace::gradients {

// From an Exit node to the output of a While node that has the same value.
using Twins = std::unordered_map<const Node*, Output>;

// Adds a While node that computes what the frame of Enter, Merge and Switch nodes before `exit` does, and
// records all the exits of that frame.
const Node& AddTwinOfFrame(Scope& scope, const Node& exit, Twins& twins);

}  // namespace millrace::gradients

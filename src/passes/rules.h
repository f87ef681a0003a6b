#pragma once

#include "passes/match.h"
#include "passes/rewriter.h"

// The rules of Optimize, each in the file of its name under passes/rules. None changes a NaN, an infinity or
// the sign of a zero, and none reassociates floats, apart from the terms of one product or reduction, whose
// order is open anyway.

namespace millrace::passes {

// Works out an operation on small constants.
Replacement EvaluateSmall(Value x, const Surroundings& around);
// Removes a check that holds by its constants.
Replacement DropTrueChecks(Value x, const Surroundings& around);
// Does elementwise work on broadcast operands before the broadcast.
Replacement DelayBroadcasts(Value x, const Surroundings& around);

}  // namespace millrace::passes

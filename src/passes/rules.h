#pragma once

#include "passes/match.h"
#include "passes/rewriter.h"

// The rules of Optimize, each in the file of its name under passes/rules. None changes a NaN, an infinity or
// the sign of a zero, and none reassociates floats, apart from the terms of one product or reduction, whose
// order is open anyway.

namespace millrace::passes {

// Replaces what has no elements, or reads none, by a constant or an operand.
Replacement DropEmptyWork(Value x, const Surroundings& around);
// Removes a check that holds by its constants.
Replacement DropTrueChecks(Value x, const Surroundings& around);
// Works out an operation on small constants.
Replacement EvaluateSmall(Value x, const Surroundings& around);
// Removes neutral operands, and trades costly operations for cheap ones.
Replacement SimplifyArithmetic(Value x, const Surroundings& around);
// Joins two conversions where the first loses nothing.
Replacement MergeConversions(Value x, const Surroundings& around);
// Does elementwise work on broadcast operands before the broadcast.
Replacement DelayBroadcasts(Value x, const Surroundings& around);

// Joins and cancels reshapes, transposes, broadcasts and reversals.
Replacement MergeViews(Value x, const Surroundings& around);
// Joins and cancels slices, pads and concatenations.
Replacement MergeSlices(Value x, const Surroundings& around);
// Turns indexing into plain slices where the indices are known.
Replacement SimplifyIndexing(Value x, const Surroundings& around);
// Moves transposes later, to where they may meet their inverses. It needs MergeViews before it.
Replacement SinkTransposes(Value x, const Surroundings& around);

// Makes a pad before a window, or a crop after it, part of the window.
Replacement AbsorbPadding(Value x, const Surroundings& around);
// Turns a convolution of a space-to-batch into the space-to-batch of a dilated one. The batch-to-space that
// follows then cancels.
Replacement DilateConvolutions(Value x, const Surroundings& around);

// Sums a window of pixels before a 1x1 convolution by finite constants, and not after it.
Replacement PoolBeforeMixing(Value x, const Surroundings& around);
// Makes four real products of a complex one, since those have the quick kernels.
Replacement SplitComplexProducts(Value x, const Surroundings& around);
// Makes two sets of short Fourier transforms of a long one.
Replacement SplitLongTransforms(Value x, const Surroundings& around);

// Takes from a while or a conditional the operands and results that it does not need, and copies its constant
// operands in, where back ends can pack them.
Replacement TrimCalls(Value x, const Surroundings& around);
// Computes before a loop what is the same in every iteration.
Replacement HoistInvariants(Value x, const Surroundings& around);
// Settles what the range of a counted loop decides: index checks, twin counters, and their last values.
Replacement UseTripCounts(Value x, const Surroundings& around);
// Multiplies all the rows of a sequence before a counted loop, and not one in each iteration.
Replacement BatchLoopProducts(Value x, const Surroundings& around);

}  // namespace millrace::passes

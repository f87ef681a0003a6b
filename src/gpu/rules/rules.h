#pragma once

#include "passes/rewriter.h"

// Rewrites that bring a computation into the forms that the kernels are good at.

namespace millrace::gpu {

// Writes an FFT as products with small matrices of roots. It leaves one of a constant to be folded, and so
// must run before the passes, which also work out the roots.
passes::Replacement ExpandFft(ir::Value x, const passes::Surroundings& around);

// Turns a thin product whose depth is contiguous into a reduction of rows.
passes::Replacement ReduceThinProducts(ir::Value x, const passes::Surroundings& around);
// Makes rows of a reduction that includes the last axis, and does a long one with few results in two stages.
passes::Replacement ShapeReductions(ir::Value x, const passes::Surroundings& around);
// Scans a few long lines block by block, and then carries the blocks' totals along.
passes::Replacement SplitScans(ir::Value x, const passes::Surroundings& around);

}  // namespace millrace::gpu

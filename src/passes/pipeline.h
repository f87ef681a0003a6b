#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "base/function_ref.h"
#include "ir/computation.h"

// Each pass reaches into callees, keeps parameters and results in their positions and checks in their order,
// and gives back the very same computation if it has nothing to do. One that is moved in is edited in place.

namespace millrace::passes {

inline constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

// Clean-up that knows no device. Stopping after `most_rewrites` turns a wrong answer into a bisection.
ir::ComputationPtr Optimize(ir::ComputationPtr computation, int64_t most_rewrites = kNoLimit);

// Does all arithmetic on 16-bit floats in float32, rounding after each operation; data movement, select,
// convert and bitcast stay as they are. Products and convolutions of integers go through int32 or int64.
ir::ComputationPtr WidenHalves(ir::ComputationPtr computation);

// Runs a computation that has no parameters. It must not call FoldConstants on it.
using Evaluator = FunctionRef<std::vector<Tensor>(const ir::ComputationPtr&)>;

// Replaces what depends on no parameter by literals, apart from broadcasts, iotas and views of large
// literals, which cost a back end nothing. The interpreter works out the small ones, and `evaluator` the rest
// in one call. A large result is shared with every living plan that folded it from the same buffers.
ir::ComputationPtr FoldConstants(ir::ComputationPtr computation, Evaluator evaluator);

// What a back end runs before it fuses: the three above, in that order. Two environment variables help to
// debug it. MILLRACE_DUMP_IR=DIR writes each computation to DIR/N.before.hlo and DIR/N.after.hlo, and
// MILLRACE_MOST_REWRITES=N stops Optimize early.
ir::ComputationPtr RunPipeline(ir::ComputationPtr computation, Evaluator evaluator);

}  // namespace millrace::passes

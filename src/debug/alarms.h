#pragma once

#include "base/function_ref.h"
#include "ir/computation.h"

namespace millrace::debug {

// The same computation, which also fails if the output of any node holds a NaN or an infinity. What a
// lowering keeps to itself is not tested, nor are infinities from the nodes that `may_be_infinite`.
//
// Sums, products and most data movement pass both on, so one test of a result covers all that led to it.
// Maxima, tanh and the like pass on NaN alone; their operands have their infinities turned into NaN, which is
// two fused steps. Only a value that could vanish in a comparison, a slice or the like gets a test of its
// own.
ir::ComputationPtr AddAlarms(const ir::Computation& computation,
                             FunctionRef<bool(const ir::OriginPtr&)> may_be_infinite);

}  // namespace millrace::debug

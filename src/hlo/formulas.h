#pragma once

#include "base/function_ref.h"
#include "ir/builder.h"

// What both HLO's operations and TensorFlow's ops are written in, beyond the IR's own primitives.

namespace millrace::hlo {

// The stored bits of a float dtype's fraction.
int MantissaBits(DType dtype);

// Unlike Round, which takes a tie to the even neighbour.
ir::Value RoundHalfAway(ir::Value x);

// For each row x[..., :], its elements at that row of `positions`, which must be in range.
ir::Value TakeFromRows(ir::Value x, ir::Value positions);

// An IR loop that runs `body` for each step in [0, steps), and gives the last state. `steps` is an integer
// scalar. The body is traced once, in a builder of its own, so it may use no values but its arguments.
using StepFunction =
    FunctionRef<ir::Values(ir::Value step, const ir::Values& state, const ir::Values& invariants)>;
ir::Values Repeat(ir::Value steps, const ir::Values& state, const ir::Values& invariants, StepFunction body);

}  // namespace millrace::hlo

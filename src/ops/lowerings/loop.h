#pragma once

#include "base/function_ref.h"
#include "ops/op_context.h"

namespace millrace::ops {

// An IR loop that runs `body` for each step in [0, steps), and gives the last state. `steps` is an integer
// scalar. The body is traced once, in a builder of its own, so it may use no values but its arguments.
Values Repeat(Value steps, const Values& state, const Values& invariants,
              FunctionRef<Values(Value step, const Values& state, const Values& invariants)> body);

}  // namespace millrace::ops

#pragma once

#include <vector>

#include "base/function_ref.h"
#include "ir/computation.h"
#include "support/tensors.h"

namespace millrace::testing {

struct RandomOptions {
  // Each step adds one operation, or a small pattern such as a softmax or a loop.
  int steps = 8;
  // Roughly the size of the largest value. Give about 100000 to cross tiles and threads.
  int64_t most_elements = 600;
};

struct RandomCase {
  ir::ComputationPtr computation;
  std::vector<Tensor> arguments;
  // For each result, how far any right implementation may be from the interpreter.
  std::vector<Tolerance> tolerances;
};

// A computation over any opcodes and dtypes. Values that rounding may change only ever feed smooth
// operations, so a right answer is always within the tolerances. About one case in sixty fails a check.
RandomCase RandomComputation(uint64_t seed, const RandomOptions& options = {});

// Whether `run` gives the interpreter's results for the case, or throws its error. A failure shows the IR.
::testing::AssertionResult AgreesWithInterpreter(const RandomCase& test,
                                                 FunctionRef<std::vector<Tensor>()> run);

}  // namespace millrace::testing

#pragma once

#include <functional>
#include <vector>

#include "ir/builder.h"
#include "ir/executable.h"

namespace millrace::testing {

std::vector<Tensor> Execute(const ir::Executable& executable, const ir::Computation& computation,
                            const std::vector<Tensor>& arguments);
// Lowers the computation as it is, with no passes, and runs it.
std::vector<Tensor> LowerAndRun(const ir::ComputationPtr& computation, const std::vector<Tensor>& arguments,
                                int threads = 1);

// Calls `body` with each runnable target selected in turn.
void ForEachTarget(const std::function<void()>& body);

// A computation whose parameters have the types of `arguments`.
using Body = std::function<ir::Values(const ir::Values&)>;
ir::ComputationPtr Trace(const std::vector<Tensor>& arguments, const Body& body);

// Runs `body` on the values `count` times. It is given the iteration first.
ir::Values Repeat(int count, ir::Values values, const Body& body);

// MILLRACE_TEST_EFFORT multiplies the seeds, for a longer search.
uint64_t Seeds(uint64_t usual);

// Expects the interpreter's results, on every target and for one thread and for three.
void ExpectAgreement(const std::vector<Tensor>& arguments, const Body& body, double tolerance = 1e-5);

}  // namespace millrace::testing

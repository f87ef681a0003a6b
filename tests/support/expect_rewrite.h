#pragma once

#include <functional>
#include <string_view>

#include "passes/rewriter.h"

namespace millrace::testing {

using Pass = std::function<ir::ComputationPtr(const ir::ComputationPtr&)>;

// Expects the pass to turn one IR text into the other, whatever the names and the order of independent
// instructions. Verifies what the pass made, and compares it with `before` in the interpreter.
void ExpectRewrite(const Pass& pass, std::string_view before, std::string_view after);
void ExpectRewrite(const passes::Rule& rule, std::string_view before, std::string_view after);

// For a near miss: expects the very same computation back.
void ExpectNoRewrite(const Pass& pass, std::string_view text);
void ExpectNoRewrite(const passes::Rule& rule, std::string_view text);

}  // namespace millrace::testing

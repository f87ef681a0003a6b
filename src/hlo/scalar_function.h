#pragma once

#include <optional>
#include <string>

#include "hlo/function.h"

// Reducers and comparators: functions of scalars, which the IR applies to whole arrays at once.

namespace millrace::hlo {

// The value of each instruction by its id, with the arguments, which have one shape, in place of the scalars.
// Throws INVALID_ARGUMENT if the dtypes do not fit, and UNIMPLEMENTED unless all the work is elementwise.
Values TraceElementwise(const Function& function, const Values& arguments);
// Just the results.
Values ApplyElementwise(const Function& function, const Values& arguments);

// Throws unless the function takes two scalars for each array, and gives one.
void RequireReducer(const Function& reducer, const Values& arrays);
// The reducer on all of `left` and then all of `right`.
Values Combine(const Function& reducer, Values left, const Values& right);

// What the results are of the parameters, such as "add(0,1)", for recognising short functions.
std::string FormulaOf(const Function& function);
// The IR's own name for the reducer, if it has one.
std::optional<ir::Combiner> CombinerOf(const Function& reducer);

}  // namespace millrace::hlo

#pragma once

#include "base/function_ref.h"
#include "ops/op_context.h"

namespace millrace::ops {

// Gives new rows for `rows`, one from each table. It may use no values but its arguments.
using RowUpdate = FunctionRef<Values(const Values& rows, Value update, const Values& invariants)>;

// The tables after, for each i in order, their rows at indices[i] have been updated with updates[i]. A row
// that is named twice is updated twice. `indices` is a vector, and has been checked.
Values UpdateRows(const Values& tables, Value indices, Value updates, const Values& invariants,
                  RowUpdate update);

// The value of a variable that is about to be updated, which must be of that dtype.
Value ReadForUpdate(const OpContext& op, InputName input, DType dtype);

// Writes the variables that are the op's first inputs. An op on refs also passes the first one on.
void WriteUpdates(const OpContext& op, const Values& values);

}  // namespace millrace::ops

#pragma once

#include "ir/scalar.h"

namespace millrace::cpu {

// Sets out[row] to ir::PhiloxBlock(key, counter, row) for the rows in [first, last).
using PhiloxRows = void (*)(ir::PhiloxWords* out, ir::PhiloxKey key, ir::PhiloxWords counter, int64_t first,
                            int64_t last);
PhiloxRows PhiloxForTarget();

}  // namespace millrace::cpu

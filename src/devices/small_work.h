#pragma once

#include "ir/computation.h"

namespace millrace {

// Whether the CPU would finish it in about the time that an accelerator needs for a launch and two copies.
bool IsSmallWork(const ir::Computation& computation);

}  // namespace millrace

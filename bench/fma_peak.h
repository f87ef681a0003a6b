#pragma once

#include <cstdint>

namespace millrace::cpu {

// Does nothing but independent float32 FMAs on the current target, and returns how many operations that was.
double RunFmas(int64_t rounds);

}  // namespace millrace::cpu

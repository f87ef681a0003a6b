#pragma once

#include <cstddef>

namespace millrace {

// Linux grants memory that it does not have, and kills the process that then touches it. So Millrace refuses
// an allocation that would take the process past the machine's memory, its cgroup's, or
// MILLRACE_MEMORY_LIMIT_MB. Tensors, strings and the containers of libmillrace.so all ask here.
//
// `granted` is memory that is known to be in use, though it may not have been touched yet. Each thread looks
// at the process once for every 16 MB that it asks for.
bool FitsInMemory(size_t bytes, size_t granted = 0) noexcept;

size_t MemoryLimit() noexcept;

// For tests and fuzzers: refuses every larger allocation, however much memory is free.
void LimitEachAllocation(size_t most_bytes);
size_t LargestAllocation() noexcept;

}  // namespace millrace

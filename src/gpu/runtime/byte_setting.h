#pragma once

#include <cstddef>

namespace millrace::gpu {

// The size in an environment variable, as "4096", "512M" or "2G"; `otherwise` if it is unset or empty.
// Throws INVALID_ARGUMENT for any other text.
size_t ByteSetting(const char* variable, size_t otherwise);

}  // namespace millrace::gpu

#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "gpu/driver.h"

namespace millrace::gpu {

// The named kernels of `source`, loaded on the driver's device: from memory if they were asked for lately,
// else from the disk cache, else from the compiler. Threads that ask for the same source at once compile it
// once, and those that ask for different ones compile side by side. `driver` must never be destroyed.
std::shared_ptr<Library> LoadKernels(Driver& driver, std::string_view source,
                                     std::span<const std::string> kernels);

}  // namespace millrace::gpu

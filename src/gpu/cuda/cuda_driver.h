#pragma once

#include <memory>
#include <vector>

#include "gpu/driver.h"

namespace millrace::gpu::cuda {

// One for each device that can be used. None takes any of its memory before it is given work. Throws,
// saying why, if there are none.
std::vector<std::unique_ptr<Driver>> OpenDrivers();

}  // namespace millrace::gpu::cuda

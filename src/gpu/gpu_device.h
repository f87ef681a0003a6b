#pragma once

#include <memory>

#include "gpu/driver.h"

namespace millrace::gpu {

// A device that compiles computations into kernels for `driver`. It is never destroyed. Throws UNAVAILABLE if
// the driver's limits are too low.
Device& MakeDevice(std::unique_ptr<Driver> driver);

}  // namespace millrace::gpu

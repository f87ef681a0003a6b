#pragma once

#include "gpu/driver.h"
#include "gpu/plan/constants.h"
#include "gpu/runtime/memory_pool.h"

namespace millrace::gpu {

// What the plans of one device share. It outlives them.
struct Target {
  explicit Target(Driver& driver) : driver(driver), memory(driver), constants(memory) {}

  Driver& driver;
  MemoryPool memory;
  Constants constants;
};

}  // namespace millrace::gpu

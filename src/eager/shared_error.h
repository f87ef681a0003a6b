#pragma once

#include <memory>
#include <new>

#include "base/error.h"

namespace millrace::eager {

// CurrentError for the threads that have no caller to throw at.
inline std::shared_ptr<const Error> SharedCurrentError() noexcept {
  try {
    return std::make_shared<const Error>(CurrentError());
  } catch (const std::bad_alloc&) {
    // The message is short enough to need no memory.
    static const Error out_of_memory(Code::kResourceExhausted, "out of memory");
    return {std::shared_ptr<void>(), &out_of_memory};
  }
}

}  // namespace millrace::eager

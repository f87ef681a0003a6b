#pragma once

#include <array>
#include <cstdint>

#include "base/error.h"

namespace millrace::cpu {

// Calls `body.template operator()<T>()` with a plain T of `size` bytes, for code that only moves elements.
template <typename Body>
decltype(auto) DispatchSize(size_t size, Body&& body) {
  switch (size) {
    case 1: return body.template operator()<uint8_t>();
    case 2: return body.template operator()<uint16_t>();
    case 4: return body.template operator()<uint32_t>();
    case 8: return body.template operator()<std::array<uint32_t, 2>>();
    case 16: return body.template operator()<std::array<uint32_t, 4>>();
    case 24: return body.template operator()<std::array<uint32_t, 6>>();
    default: Fail(Code::kInternal, "no element has {} bytes", size);
  }
}

}  // namespace millrace::cpu

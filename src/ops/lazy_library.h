#pragma once

#include "base/error.h"

namespace millrace::ops {

// A function of a system library that few models need. Linked, the image, compression and Unicode libraries
// would add over half a millisecond to every start, so each is opened on first use. Throws UNIMPLEMENTED
// where the library is not installed.
void* FindLazily(const char* library, const char* function);

#define MILLRACE_QUOTE(text) #text
// The function that the library's header declares, to be called: MILLRACE_LAZY("libz.so.1", inflate)(...).
#define MILLRACE_LAZY(library, function)                                                        \
  [] {                                                                                          \
    static const auto kFound =                                                                  \
        reinterpret_cast<decltype(&(function))>(FindLazily(library, MILLRACE_QUOTE(function))); \
    return kFound;                                                                              \
  }()

}  // namespace millrace::ops

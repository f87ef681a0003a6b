// The linker's --wrap sends the library's own calls of operator new here, so that a vector whose size a model
// chose obeys the memory limit. The host's allocator still does the work, and its other callers see no
// change.

#include <new>

#include "base/memory_limit.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker dictates the names.
extern "C" void* __real__Znwm(size_t bytes);

extern "C" void* __wrap__Znwm(size_t bytes) {
  if (!millrace::FitsInMemory(bytes)) throw std::bad_alloc();
  return __real__Znwm(bytes);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

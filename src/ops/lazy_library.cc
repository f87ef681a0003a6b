#include "ops/lazy_library.h"

#include <dlfcn.h>

namespace millrace::ops {

void* FindLazily(const char* library, const char* function) {
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* found = handle != nullptr ? dlsym(handle, function) : nullptr;
  if (found == nullptr) Fail(Code::kUnimplemented, "this op needs the library {}: {}", library, dlerror());
  return found;
}

}  // namespace millrace::ops

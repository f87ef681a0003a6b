#include "ops/lazy_library.h"

#include <dlfcn.h>

namespace millrace::ops {

void* FindLazily(const char* library, const char* function) {
  // The archive and the wheel bring their own copy, under the private names that tools/bundle.py gives.
  const std::string bundled = fmt::format("libmillrace-{}", std::string_view(library).substr(3));
  if (void* own = dlopen(bundled.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (void* found = dlsym(own, fmt::format("millrace_{}", function).c_str())) return found;
  }
  void* handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* found = handle != nullptr ? dlsym(handle, function) : nullptr;
  if (found == nullptr) Fail(Code::kUnimplemented, "this op needs the library {}: {}", library, dlerror());
  return found;
}

}  // namespace millrace::ops

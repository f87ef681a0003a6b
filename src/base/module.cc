#include "base/module.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <climits>
#include <string>

#include "base/error.h"

namespace millrace {
namespace {

// The loader made this absolute when it opened the library, so a later chdir does not matter.
std::string OwnFolder() {
  Dl_info info;
  link_map* library = nullptr;
  char folder[PATH_MAX] = ".";
  if (dladdr1(reinterpret_cast<void*>(&OwnFolder), &info, reinterpret_cast<void**>(&library),
              RTLD_DL_LINKMAP))
    dlinfo(library, RTLD_DI_ORIGIN, folder);
  return folder;
}

std::string PathOf(std::string_view name) { return fmt::format("{}/libmillrace_{}.so", OwnFolder(), name); }

}  // namespace

bool HasModule(std::string_view name) { return access(PathOf(name).c_str(), F_OK) == 0; }

void* FindInModule(std::string_view name, const char* function) {
  const std::string path = PathOf(name);
  if (!HasModule(name))
    Fail(Code::kUnavailable, "the {} module is not installed: there is no {}", name, path);
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  void* found = handle != nullptr ? dlsym(handle, function) : nullptr;
  if (found == nullptr) Fail(Code::kUnavailable, "the {} module did not load: {}", name, dlerror());
  return found;
}

}  // namespace millrace

#pragma once

#include <string_view>

namespace millrace {

// A module is the optional library libmillrace_<name>.so, beside libmillrace.so. It keeps what it links out
// of the core, is opened on first use, and is never closed. Throws UNAVAILABLE, saying why it did not load.
void* FindInModule(std::string_view name, const char* function);

// Whether the file is there, without opening it.
bool HasModule(std::string_view name);

// The module's one export, which a header declares with MILLRACE_MODULE_EXPORT:
//   MILLRACE_FROM_MODULE("cuda", millrace_open_devices)(...)
#define MILLRACE_FROM_MODULE(name, function) \
  reinterpret_cast<decltype(&(function))>(::millrace::FindInModule(name, #function))
#define MILLRACE_MODULE_EXPORT extern "C" __attribute__((visibility("default")))

}  // namespace millrace

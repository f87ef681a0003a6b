// Binary plugins are built against TensorFlow's C++ internals. Bindings link these, so they exist and refuse.

#include "capi/status.h"
#include "tensorflow/c/c_api_experimental.h"

using namespace millrace;
using namespace millrace::capi;

TF_Library* TF_LoadLibrary(const char* library_filename, TF_Status* status) {
  return Guard(status, [&]() -> TF_Library* {
    Fail(Code::kUnimplemented, "cannot load {}: Millrace does not run TensorFlow's binary plugins",
         TextOf(library_filename));
  });
}

TF_Library* TF_LoadPluggableDeviceLibrary(const char* library_filename, TF_Status* status) {
  return TF_LoadLibrary(library_filename, status);
}

void TF_RegisterFilesystemPlugin(const char* plugin_filename, TF_Status* status) {
  TF_LoadLibrary(plugin_filename, status);
}

TF_Buffer TF_GetOpList(TF_Library* /*lib_handle*/) { return {}; }
void TF_DeleteLibraryHandle(TF_Library* /*lib_handle*/) {}
void TF_DeletePluggableDeviceLibraryHandle(TF_Library* /*lib_handle*/) {}

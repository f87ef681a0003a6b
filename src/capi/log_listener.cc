#include "capi/status.h"
#include "ops/print_listeners.h"
#include "tensorflow/c/c_api.h"

void TF_RegisterLogListener(void (*listener)(const char*)) {
  if (listener != nullptr) millrace::capi::Guard(nullptr, [&] { millrace::ops::AddPrintListener(listener); });
}

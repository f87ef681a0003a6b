#pragma once

#include "capi/status.h"
#include "eager/context.h"
#include "tensorflow/c/eager/c_api_experimental.h"

struct TFE_Context {
  millrace::eager::Context context;
};

namespace millrace::capi {

// A TFE_TensorHandle is a Handle.
inline eager::Handle& HandleOf(TFE_TensorHandle* handle) {
  return Deref(reinterpret_cast<eager::Handle*>(handle), "handle");
}
inline TFE_TensorHandle* ToTfHandle(eager::Handle* handle) {
  return reinterpret_cast<TFE_TensorHandle*>(handle);
}
inline std::span<eager::Handle*> HandlesOf(TFE_TensorHandle** handles, int count) {
  return ArrayOf(reinterpret_cast<eager::Handle**>(handles), count);
}

inline eager::Context& ContextOf(TFE_Context* context) { return Deref(context, "context").context; }

}  // namespace millrace::capi

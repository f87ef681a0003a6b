#include <bit>

#include "capi/eager/eager.h"
#include "capi/tensor.h"
#include "eager/lent_buffers.h"

using namespace millrace;
using namespace millrace::capi;

struct TFE_TensorDebugInfo {
  Dims dims;
};

TFE_TensorHandle* TFE_NewTensorHandle(const TF_Tensor* t, TF_Status* status) {
  return Guard(status, [&] { return ToTfHandle(new eager::Handle(ShareTensor(t), runtime::NamedCpu())); });
}

void TFE_DeleteTensorHandle(TFE_TensorHandle* h) {
  if (h == nullptr) return;
  HandleOf(h).Release();
  eager::lent_buffers::Release();
}

TF_DataType TFE_TensorHandleDataType(TFE_TensorHandle* h) {
  return ToDataType(h != nullptr ? HandleOf(h).dtype() : DType::kInvalid);
}

int TFE_TensorHandleNumDims(TFE_TensorHandle* h, TF_Status* status) {
  return Guard(
      status, [&] { return static_cast<int>(HandleOf(h).WaitForDims().size()); }, -1);
}

int64_t TFE_TensorHandleNumElements(TFE_TensorHandle* h, TF_Status* status) {
  return Guard(
      status, [&] { return ElementCount(HandleOf(h).WaitForDims()); }, int64_t{-1});
}

int64_t TFE_TensorHandleDim(TFE_TensorHandle* h, int dim_index, TF_Status* status) {
  const auto dim = [&] {
    const Dims& dims = HandleOf(h).WaitForDims();
    Require(dim_index >= 0 && dim_index < std::ssize(dims), "shape {} has no axis {}", dims, dim_index);
    return dims[dim_index];
  };
  return Guard(status, dim, int64_t{-1});
}

const char* TFE_TensorHandleDeviceName(TFE_TensorHandle* h, TF_Status* status) {
  return Guard(status, [&] { return HandleOf(h).device().name.c_str(); });
}

const char* TFE_TensorHandleBackingDeviceName(TFE_TensorHandle* h, TF_Status* status) {
  return Guard(status, [&] { return HandleOf(h).backing_device().name.c_str(); });
}

void TFE_TensorHandleGetStatus(TFE_TensorHandle* h, TF_Status* status) {
  Guard(status, [&] { HandleOf(h).WaitForDims(); });
}

TFE_TensorHandle* TFE_TensorHandleCopySharingTensor(TFE_TensorHandle* h, TF_Status* status) {
  return Guard(status, [&] { return ToTfHandle(HandleOf(h).Retain()); });
}

TF_Tensor* TFE_TensorHandleResolve(TFE_TensorHandle* h, TF_Status* status) {
  return Guard(status, [&] {
    const Tensor& tensor = HandleOf(h).Wait();
    if (!tensor.is_on_host()) return NewTensor(tensor.OnHost());
    // Clients free the elements of the strings that they resolve.
    const bool may_share = !HandleOf(h).is_borrowed() && tensor.dtype() != DType::kString &&
                           std::bit_cast<uintptr_t>(tensor.bytes()) % kBufferAlignment == 0;
    return may_share ? new TF_Tensor{tensor, tensor.buffer().is_adopted()} : NewTensor(tensor);
  });
}

TFE_TensorHandle* TFE_TensorHandleCopyToDevice(TFE_TensorHandle* h, TFE_Context* ctx, const char* device_name,
                                               TF_Status* status) {
  return Guard(status,
               [&] { return ToTfHandle(ContextOf(ctx).CopyToDevice(&HandleOf(h), TextOf(device_name))); });
}

TFE_TensorDebugInfo* TFE_TensorHandleTensorDebugInfo(TFE_TensorHandle* h, TF_Status* status) {
  return Guard(status, [&] { return new TFE_TensorDebugInfo{HandleOf(h).WaitForDims()}; });
}

void TFE_DeleteTensorDebugInfo(TFE_TensorDebugInfo* debug_info) { delete debug_info; }

int TFE_TensorDebugInfoOnDeviceNumDims(TFE_TensorDebugInfo* debug_info) {
  return static_cast<int>(debug_info->dims.size());
}

int64_t TFE_TensorDebugInfoOnDeviceDim(TFE_TensorDebugInfo* debug_info, int dim_index) {
  return static_cast<size_t>(dim_index) < debug_info->dims.size() ? debug_info->dims[dim_index] : -1;
}

// TF_Tensor.

#include "capi/tensor.h"

#include <cstdlib>
#include <cstring>
#include <memory>

#include "proto/tensor_proto.h"
#include "tensorflow/c/c_api.h"

namespace millrace::capi {
namespace {

static_assert(sizeof(TF_TString) == sizeof(TString));

bool IsAligned(const void* data) { return reinterpret_cast<uintptr_t>(data) % kBufferAlignment == 0; }

Dims DimsOf(const int64_t* dims, int count) { return ArrayOf(dims, count); }

bool HasStrayBools(const Tensor& tensor) {
  std::byte bits{0};
  for (const std::byte value : std::span(tensor.bytes(), tensor.byte_size())) bits |= value;
  return bits > std::byte{1};
}

// The elements of a resource or variant are the library's own pointers, which no client can supply.
void RequireNoObjects(DType dtype) { Require(!IsObject(dtype), "bytes cannot be read as {}", dtype); }

Buffer AdoptOrRelease(void* data, size_t length, Buffer::Cleanup deallocator, void* argument) {
  try {
    return Buffer::Adopt(data, length, deallocator, argument);
  } catch (...) {
    if (deallocator != nullptr) deallocator(data, length, argument);
    throw;
  }
}

// Counts as the client's memory, so that no variable keeps it: clients refill their input tensors. It starts
// with `strings` empty strings, which it frees in the end; their number is kept in front of them.
Buffer AllocateForClient(size_t length, size_t strings = 0) {
  size_t room = length + kBufferAlignment;
  auto* block = static_cast<size_t*>(length < SIZE_MAX / 2 ? std::malloc(sizeof(size_t) + room) : nullptr);
  if (block == nullptr) throw std::bad_alloc();
  *block = strings;
  void* data = block + 1;
  std::align(kBufferAlignment, length, data, room);
  std::memset(data, 0, strings * sizeof(TString));
  const auto release = [](void* elements, size_t /*length*/, void* start) {
    std::destroy_n(static_cast<TString*>(elements), *static_cast<size_t*>(start));
    std::free(start);
  };
  return AdoptOrRelease(data, length, release, block);
}

}  // namespace

Tensor CopyTensor(const TF_Tensor* tensor) {
  Tensor copy = Deref(tensor, "tensor").tensor.Clone();
  if (copy.dtype() == DType::kBool) NormalizeBools(copy);
  return copy;
}

bool IsFitForCore(const TF_Tensor* tensor) {
  const Tensor& value = Deref(tensor, "tensor").tensor;
  return value.dtype() != DType::kString && (value.dtype() != DType::kBool || !HasStrayBools(value));
}

Tensor ShareTensor(const TF_Tensor* tensor) {
  return IsFitForCore(tensor) ? tensor->tensor : CopyTensor(tensor);
}

TF_Tensor* NewTensor(Tensor tensor) {
  if (!tensor.is_unique() || !IsAligned(tensor.bytes())) tensor = tensor.Clone();
  return new TF_Tensor{std::move(tensor)};
}

}  // namespace millrace::capi

using namespace millrace;
using namespace millrace::capi;

size_t TF_DataTypeSize(TF_DataType dtype) {
  if (dtype >= TF_FLOAT8_E5M2 && dtype <= TF_UINT4) return 1;
  return dtype == TF_STRING || IsObject(ToDType(dtype)) ? 0 : ElementSize(ToDType(dtype));
}

TF_Tensor* TF_NewTensor(TF_DataType dtype, const int64_t* dims, int num_dims, void* data, size_t len,
                        void (*deallocator)(void* data, size_t len, void* arg), void* deallocator_arg) {
  return Guard(nullptr, [&] {
    Buffer buffer = AdoptOrRelease(data, len, deallocator, deallocator_arg);
    RequireNoObjects(ToDType(dtype));
    const std::string_view bytes = BytesOf(data, len);
    // Strings stay where they are, since the deallocator frees their text.
    const bool is_lent = data != nullptr && (dtype == TF_STRING || IsAligned(data));
    if (!is_lent) {
      Buffer copy = AllocateForClient(len);
      bytes.copy(reinterpret_cast<char*>(copy.data()), len);
      buffer = std::move(copy);
    }
    return new TF_Tensor{Tensor(ToDType(dtype), DimsOf(dims, num_dims), std::move(buffer)), is_lent};
  });
}

TF_Tensor* TF_AllocateTensor(TF_DataType dtype, const int64_t* dims, int num_dims, size_t len) {
  return Guard(nullptr, [&] {
    if (IsObject(ToDType(dtype))) return new TF_Tensor{Tensor(ToDType(dtype), DimsOf(dims, num_dims))};
    // Strings get their room whatever `len` says, since some clients pass the length of the text.
    const int64_t strings = dtype == TF_STRING ? ElementCount(DimsOf(dims, num_dims)) : 0;
    Buffer buffer =
        AllocateForClient(std::max<size_t>(len, CheckedProduct(strings, sizeof(TString))), strings);
    return new TF_Tensor{Tensor(ToDType(dtype), DimsOf(dims, num_dims), std::move(buffer))};
  });
}

void TF_DeleteTensor(TF_Tensor* tensor) { delete tensor; }
TF_Tensor* TF_TensorMaybeMove(TF_Tensor* tensor) {
  return !tensor->is_lent && tensor->tensor.buffer().is_unique() ? tensor : nullptr;
}

TF_DataType TF_TensorType(const TF_Tensor* tensor) { return ToDataType(tensor->tensor.dtype()); }
int TF_NumDims(const TF_Tensor* tensor) { return tensor->tensor.rank(); }
int64_t TF_TensorElementCount(const TF_Tensor* tensor) { return tensor->tensor.size(); }
void* TF_TensorData(const TF_Tensor* tensor) { return tensor->tensor.bytes(); }
size_t TF_TensorDefaultAlignment() { return kBufferAlignment; }
bool TF_TensorIsAligned(const TF_Tensor* tensor) { return IsAligned(tensor->tensor.bytes()); }

// A tensor that a client made reports all the bytes that it was given.
size_t TF_TensorByteSize(const TF_Tensor* tensor) {
  const Buffer& buffer = tensor->tensor.buffer();
  const bool is_whole = buffer.is_adopted() && buffer.data() == tensor->tensor.bytes();
  return is_whole ? buffer.size() : tensor->tensor.byte_size();
}

int64_t TF_Dim(const TF_Tensor* tensor, int dim_index) {
  return dim_index >= 0 && dim_index < tensor->tensor.rank() ? tensor->tensor.dims()[dim_index] : -1;
}

void TF_SetShape(TF_Tensor* tensor, const int64_t* dims, int num_dims) {
  Guard(nullptr,
        [&] { tensor->tensor = tensor->tensor.Bitcast(tensor->tensor.dtype(), DimsOf(dims, num_dims)); });
}

void TF_TensorBitcastFrom(const TF_Tensor* from, TF_DataType type, TF_Tensor* to, const int64_t* new_dims,
                          int num_new_dims, TF_Status* status) {
  Guard(status, [&] {
    const Tensor& source = Deref(from, "source tensor").tensor;
    Require(TF_DataTypeSize(type) != 0 && TF_DataTypeSize(ToDataType(source.dtype())) != 0,
            "cannot bitcast {} to {}", source.dtype(), ToDType(type));
    Tensor cast = source.Bitcast(ToDType(type), DimsOf(new_dims, num_new_dims));
    Require(cast.byte_size() == source.byte_size(), "cannot bitcast {} bytes to a {} tensor of shape {}",
            source.byte_size(), cast.dtype(), cast.dims());
    Deref(to, "destination tensor") = {std::move(cast), from->is_lent};
  });
}

void TF_TensorFromProto(const TF_Buffer* from, TF_Tensor* to, TF_Status* status) {
  Guard(status, [&] { Deref(to, "tensor") = {ParseTensor(BytesOf(from))}; });
}

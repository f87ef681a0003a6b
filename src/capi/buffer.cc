// TF_Buffer.

#include <cstdlib>
#include <memory>

#include "capi/status.h"

namespace millrace::capi {

void FillBuffer(TF_Buffer* buffer, std::string_view bytes) {
  Require(Deref(buffer, "buffer").data == nullptr, "Passing non-empty TF_Buffer is invalid.");
  auto* copy = static_cast<char*>(std::malloc(bytes.size() + 1));
  if (copy == nullptr) throw std::bad_alloc();
  copy[bytes.copy(copy, bytes.size())] = '\0';
  *buffer = {copy, bytes.size(), [](void* data, size_t /*length*/) { std::free(data); }};
}

TF_Buffer* NewBuffer(std::string_view bytes) {
  auto buffer = std::make_unique<TF_Buffer>();
  FillBuffer(buffer.get(), bytes);
  return buffer.release();
}

}  // namespace millrace::capi

using namespace millrace::capi;

TF_Buffer* TF_NewBuffer() { return new (std::nothrow) TF_Buffer(); }

TF_Buffer* TF_NewBufferFromString(const void* proto, size_t proto_len) {
  return Guard(nullptr, [&] { return NewBuffer(BytesOf(proto, proto_len)); });
}

void TF_DeleteBuffer(TF_Buffer* buffer) {
  if (buffer != nullptr && buffer->data_deallocator != nullptr) {
    buffer->data_deallocator(const_cast<void*>(buffer->data), buffer->length);
  }
  delete buffer;
}

TF_Buffer TF_GetBuffer(TF_Buffer* buffer) { return *buffer; }

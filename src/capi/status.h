#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/error.h"
#include "tensorflow/c/tf_buffer.h"
#include "tensorflow/c/tf_status.h"

struct TSL_Status {
  TF_Code code = TF_OK;
  std::string message;
  std::map<std::string, std::string> payloads;
};

namespace millrace::capi {

// All of these accept a null status.
void SetStatus(TF_Status* status, Code code, std::string_view message) noexcept;
void SetStatusFromCurrentError(TF_Status* status) noexcept;
inline void SetOk(TF_Status* status) noexcept {
  if (status != nullptr && status->code != TF_OK) SetStatus(status, Code::kOk, {});
}

// The one place where exceptions end. If `body` throws, the result is `on_error`, or else zero.
template <typename Body, typename Result>
Result Guard(TF_Status* status, const Body& body, Result on_error) noexcept {
  SetOk(status);
  try {
    return body();
  } catch (...) {
    SetStatusFromCurrentError(status);
    return on_error;
  }
}

template <typename Body>
auto Guard(TF_Status* status, const Body& body) noexcept {
  if constexpr (std::is_void_v<decltype(body())>) {
    Guard(
        status, [&] { return body(), true; }, false);
  } else {
    return Guard(status, body, decltype(body()){});
  }
}

// A client's arguments. They throw INVALID_ARGUMENT for a null pointer or a negative count.

template <typename T>
T& Deref(T* pointer, const char* what) {
  Require(pointer != nullptr, "the {} is null", what);
  return *pointer;
}

template <typename T>
std::span<T> ArrayOf(T* values, int count) {
  Require(count == 0 || (count > 0 && values != nullptr),
          "an array of {} elements is null or of negative length", count);
  return {values, static_cast<size_t>(count)};
}

inline std::string_view TextOf(const char* text) { return &Deref(text, "string"); }

inline std::string_view BytesOf(const void* data, size_t length) {
  Require(data != nullptr || length == 0, "the pointer to {} bytes is null", length);
  return {static_cast<const char*>(data), length};
}

inline std::string_view BytesOf(const TF_Buffer* buffer) {
  return BytesOf(Deref(buffer, "buffer").data, buffer->length);
}

// Copies `bytes` into a buffer that must still be empty.
void FillBuffer(TF_Buffer* buffer, std::string_view bytes);
TF_Buffer* NewBuffer(std::string_view bytes);

}  // namespace millrace::capi

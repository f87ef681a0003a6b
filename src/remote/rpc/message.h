#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "proto/wire.h"
#include "remote/rpc/settings.h"

namespace millrace::remote {

// Below this, copying a message or a tensor costs less than avoiding the copy.
inline constexpr size_t kLeastLargeBytes = size_t{64} << 10;

// Throws UNIMPLEMENTED for resources and variants.
void RequireMovable(DType dtype);

// A serialized message that refers to its large tensors instead of holding copies of them.
class Outgoing {
 public:
  // Keeps the elements alive until gRPC has written them.
  class Loan;
  struct Insert {
    size_t position;
    std::string_view bytes;
    std::shared_ptr<Loan> loan;
  };

  Outgoing() = default;
  explicit Outgoing(WireWriter& fields) : bytes_(fields.Take()) {}
  explicit Outgoing(std::string fields) : bytes_(std::move(fields)) {}
  // A TensorProto.
  explicit Outgoing(const Tensor& tensor);

  size_t size() const { return bytes_.size() + inserted_bytes_; }
  const std::string& bytes() const { return bytes_; }
  const std::vector<Insert>& inserts() const { return inserts_; }

  void Append(Outgoing fields);
  void AddMessage(uint32_t field, Outgoing message);
  // A message whose only field is this one.
  Outgoing InField(uint32_t field) &&;

 private:
  void AddHeader(uint32_t field, size_t length);

  std::string bytes_;
  std::vector<Insert> inserts_;
  size_t inserted_bytes_ = 0;
};

// A received message.
class Incoming {
 public:
  Incoming() = default;
  // Uninitialised. From `head`, its first bytes, it tells where a large tensor will lie, and aligns that.
  // It takes `room` if that is large enough.
  Incoming(size_t size, std::string_view head, Buffer room);

  std::string_view bytes() const { return {data_, size_}; }
  char* data() { return data_; }

  // Reads a TensorProto of this message. A tensor that is most of the message shares its memory. One that
  // would grow past the limit for messages is RESOURCE_EXHAUSTED.
  Tensor TensorAt(WireReader proto, const Settings& settings) const;

 private:
  Buffer buffer_;
  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace millrace::remote

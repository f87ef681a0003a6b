#include "remote/rpc/message.h"

#include <bit>

#include "eager/lent_buffers.h"
#include "proto/tensor_proto.h"
#include "remote/rpc/threads.h"

namespace millrace::remote {
namespace {

enum TensorField : uint32_t { kDType = 1, kShape = 2, kContent = 4 };
constexpr uint32_t kVarint = 0;
constexpr uint32_t kFixed64 = 1;
constexpr uint32_t kLengthDelimited = 2;
constexpr int kWireTypeBits = 3;

// Follows the fields that are most of the message down to a tensor's content. It is only a guess: a wrong one
// costs a copy.
size_t OffsetOfContent(size_t size, std::string_view head) {
  const char* next = head.data();
  const char* end = next + head.size();
  try {
    while (true) {
      const uint64_t tag = protozero::decode_varint(&next, end);
      const uint32_t type = tag % (1 << kWireTypeBits);
      uint64_t length = type == kFixed64 ? sizeof(uint64_t) : protozero::decode_varint(&next, end);
      if (type == kVarint) length = 0;
      if (length <= size / 2) {
        next += std::min<uint64_t>(length, end - next);
      } else if (tag >> kWireTypeBits == kContent) {
        return next - head.data();
      }
    }
  } catch (const protozero::exception&) {
    return 0;
  }
}

std::string_view ContentOf(WireReader proto) {
  std::string_view content;
  while (proto.Next()) {
    if (proto.field() == kContent) content = proto.Bytes();
  }
  return content;
}

}  // namespace

void RequireMovable(DType dtype) {
  if (IsObject(dtype)) Fail(Code::kUnimplemented, "a {} tensor cannot leave the task that made it", dtype);
}

// gRPC's threads are no place for a client's deallocator.
class Outgoing::Loan {
 public:
  explicit Loan(Buffer buffer) : buffer_(std::move(buffer)) {
    if (!buffer_.is_adopted()) return;
    eager::lent_buffers::BeginOp();
    eager::lent_buffers::Hold(buffer_);
  }
  ~Loan() {
    if (std::exchange(buffer_, {}).is_adopted()) eager::lent_buffers::EndOps(1);
  }

 private:
  Buffer buffer_;
};

Outgoing::Outgoing(const Tensor& tensor) {
  RequireMovable(tensor.dtype());
  const Tensor on_host = tensor.OnHost();
  if (on_host.dtype() == DType::kString || on_host.byte_size() < kLeastLargeBytes) {
    bytes_ = Serialize(on_host);
    return;
  }
  WireWriter header;
  header.Int(kDType, static_cast<int>(on_host.dtype()));
  WriteField(header, kShape, PartialShape(on_host.dims()));
  bytes_ = header.Take();
  inserted_bytes_ = on_host.byte_size();
  AddHeader(kContent, inserted_bytes_);
  inserts_.push_back({bytes_.size(),
                      {reinterpret_cast<const char*>(on_host.bytes()), inserted_bytes_},
                      std::make_shared<Loan>(on_host.buffer())});
}

void Outgoing::AddHeader(uint32_t field, size_t length) {
  protozero::write_varint(std::back_inserter(bytes_), field << kWireTypeBits | kLengthDelimited);
  protozero::write_varint(std::back_inserter(bytes_), length);
}

void Outgoing::Append(Outgoing fields) {
  for (Insert& insert : fields.inserts_) inserts_.emplace_back(std::move(insert)).position += bytes_.size();
  bytes_ += fields.bytes_;
  inserted_bytes_ += fields.inserted_bytes_;
}

void Outgoing::AddMessage(uint32_t field, Outgoing message) {
  AddHeader(field, message.size());
  Append(std::move(message));
}

Outgoing Outgoing::InField(uint32_t field) && {
  Outgoing outer;
  outer.AddMessage(field, std::move(*this));
  return outer;
}

Incoming::Incoming(size_t size, std::string_view head, Buffer room) : size_(size) {
  const size_t padding = size < kLeastLargeBytes ? 0 : -OffsetOfContent(size, head) % kBufferAlignment;
  buffer_ = room && room.size() >= padding + size ? std::move(room) : Buffer::Allocate(padding + size);
  data_ = reinterpret_cast<char*>(buffer_.data()) + padding;
}

Tensor Incoming::TensorAt(WireReader proto, const Settings& settings) const {
  const TensorHeader header = ParseTensorHeader(proto);
  const size_t bytes = CheckedProduct(ElementCount(header.dims), ElementSize(header.dtype));
  if (bytes < kLeastLargeBytes) return ParseTensor(proto);
  // A TensorProto may list one value for any number of elements.
  if (bytes > settings.most_message_bytes) throw settings.TooLarge(bytes);
  MayBlock();
  const std::string_view content = ContentOf(proto);
  const bool may_share = content.size() == bytes && bytes > size_ / 2 && header.dtype != DType::kString &&
                         !IsObject(header.dtype) &&
                         std::bit_cast<uintptr_t>(content.data()) % kBufferAlignment == 0;
  if (!may_share) return ParseTensor(proto);
  Tensor tensor(header.dtype, header.dims, buffer_, content.data() - reinterpret_cast<char*>(buffer_.data()));
  if (tensor.dtype() == DType::kBool) NormalizeBools(tensor);
  return tensor;
}

}  // namespace millrace::remote

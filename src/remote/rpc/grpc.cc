#include "remote/rpc/grpc.h"

#include <grpc/byte_buffer_reader.h>

#include "remote/rpc/threads.h"

namespace millrace::remote {
namespace {

// Enough for the fields that come before a tensor's elements.
constexpr size_t kHeadBytes = 1024;

grpc_slice SliceOf(const Outgoing::Insert& insert) {
  using Owner = std::shared_ptr<Outgoing::Loan>;
  return grpc_slice_new_with_user_data(
      const_cast<char*>(insert.bytes.data()), insert.bytes.size(),
      [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(insert.loan));
}

grpc_byte_buffer* BufferOf(const Outgoing& message) {
  SmallVector<grpc_slice, 3> slices;
  size_t done = 0;
  const auto copy_until = [&](size_t position) {
    slices.push_back(grpc_slice_from_copied_buffer(message.bytes().data() + done, position - done));
    done = position;
  };
  for (const Outgoing::Insert& insert : message.inserts()) {
    copy_until(insert.position);
    slices.push_back(SliceOf(insert));
  }
  if (done < message.bytes().size()) copy_until(message.bytes().size());
  grpc_byte_buffer* buffer = grpc_raw_byte_buffer_create(slices.data(), slices.size());
  for (const grpc_slice& slice : slices) grpc_slice_unref(slice);
  return buffer;
}

// The first `size` bytes.
void CopyOut(grpc_byte_buffer* buffer, char* to, size_t size) {
  grpc_byte_buffer_reader reader;
  Require(grpc_byte_buffer_reader_init(&reader, buffer) != 0, "a message is compressed in an unknown way");
  for (grpc_slice* slice = nullptr; size > 0 && grpc_byte_buffer_reader_peek(&reader, &slice) != 0;) {
    const size_t copied = TextOf(*slice).copy(to, size);
    to += copied;
    size -= copied;
  }
  grpc_byte_buffer_reader_destroy(&reader);
}

}  // namespace

void* TagOf(Completion completion) { return new Completion(std::move(completion)); }

decltype(grpc_op::data)& Batch::Add(grpc_op_type type) {
  grpc_op op;
  std::memset(&op, 0, sizeof(op));
  op.op = type;
  ops_.push_back(op);
  return ops_.back().data;
}

void Batch::Send(Outgoing message) {
  message_.reset(BufferOf(message), grpc_byte_buffer_destroy);
  Add(GRPC_OP_SEND_MESSAGE).send_message.send_message = message_.get();
}

void Batch::Start(grpc_call* call, Completion completion) {
  void* tag = TagOf([message = std::move(message_), completion = std::move(completion)](bool is_ok) mutable {
    message = nullptr;
    completion(is_ok);
  });
  if (grpc_call_start_batch(call, ops_.data(), ops_.size(), tag, nullptr) == GRPC_CALL_OK) return;
  delete static_cast<Completion*>(tag);
  Invariant(false, "a call's operations come in an order that gRPC accepts");
}

Incoming TakeMessage(grpc_byte_buffer*& buffer, Buffer room) {
  const std::unique_ptr<grpc_byte_buffer, void (*)(grpc_byte_buffer*)> owned(std::exchange(buffer, nullptr),
                                                                             grpc_byte_buffer_destroy);
  const size_t size = grpc_byte_buffer_length(owned.get());
  std::string head;
  if (size >= kLeastLargeBytes) {
    MayBlock();
    head.resize(kHeadBytes);
    CopyOut(owned.get(), head.data(), head.size());
  }
  Incoming message(size, head, std::move(room));
  CopyOut(owned.get(), message.data(), size);
  return message;
}

ChannelArguments::ChannelArguments(const Settings& settings) {
  Add(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, static_cast<int>(settings.most_message_bytes));
}

void ChannelArguments::Add(const char* key, int value) {
  arguments_.push_back({GRPC_ARG_INTEGER, const_cast<char*>(key), {.integer = value}});
}

void ChannelArguments::Add(const char* key, const std::string& value) {
  arguments_.push_back(
      {GRPC_ARG_STRING, const_cast<char*>(key), {.string = const_cast<char*>(value.c_str())}});
}

}  // namespace millrace::remote

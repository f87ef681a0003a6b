#pragma once

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>

#include <functional>
#include <string>
#include <vector>

#include "remote/rpc/message.h"
#include "remote/rpc/settings.h"

// What channels and listeners share. Nothing outside this folder sees gRPC.
namespace millrace::remote {

// Starts gRPC and its polling on first use.
grpc_completion_queue* TheQueue();

// Runs on the polling thread, and is told whether the operations succeeded.
using Completion = std::function<void(bool)>;
// A tag for TheQueue(), good for one event.
void* TagOf(Completion completion);

// Operations on a call that start together and complete together.
class Batch {
 public:
  Batch() = default;
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;

  decltype(grpc_op::data)& Add(grpc_op_type type);
  void Send(Outgoing message);
  void Start(grpc_call* call, Completion completion);

 private:
  SmallVector<grpc_op, 6> ops_;
  std::shared_ptr<grpc_byte_buffer> message_;
};

// Takes the buffer, and leaves null.
Incoming TakeMessage(grpc_byte_buffer*& buffer, Buffer room = {});

class ChannelArguments {
 public:
  // With those that both ends need.
  explicit ChannelArguments(const Settings& settings);

  void Add(const char* key, int value);
  // Borrows the text.
  void Add(const char* key, const std::string& value);
  grpc_channel_args get() { return {arguments_.size(), arguments_.data()}; }

 private:
  std::vector<grpc_arg> arguments_;
};

inline std::string_view TextOf(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

}  // namespace millrace::remote

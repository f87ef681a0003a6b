#include <future>

#include "remote/worker/server.h"
#include "scripted_transport.h"
#include "supervision.h"
#include "targets.h"

namespace millrace::fuzz {
namespace {

namespace method = remote::method;

// Field n of the input is a request to the n-th of these. Any other is a reply from another task.
constexpr const char* kMethods[] = {
    method::kCreateContext,        method::kUpdateContext, method::kEnqueue,
    method::kRunComponentFunction, method::kRecvTensor,    method::kKeepAlive,
    method::kWaitQueueDone,        method::kGetStatus,     method::kCloseContext,
};

bool IsRequest(const WireReader& reader) { return reader.field() <= std::size(kMethods); }

void Converse(std::string_view input) {
  PeerReplies().clear();
  for (WireReader reader(input); reader.Next();) {
    if (!IsRequest(reader)) PeerReplies().push_back(reader.Bytes());
  }
  bool all_served = true;
  for (WireReader reader(input); reader.Next();) {
    if (!IsRequest(reader)) continue;
    const char* name = kMethods[reader.field() - 1];
    all_served &= Attempt([&] { Request(name, reader.Bytes()); });
  }
  Require(all_served, "a request was refused");
}

}  // namespace

void Cluster(std::string_view input) {
  remote::Server server({.jobs = {{"worker", {{0, "localhost:1"}}}},
                         .job = "worker",
                         .config = Serialize(SessionConfig{.intra_op_threads = 1})},
                        {.most_message_bytes = kLargestAllocation / 2});
  // Stopping takes locks, so the watchdog's signal handler cannot do it.
  std::future<void> conversation = std::async(std::launch::async, Converse, input);
  while (conversation.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout) {
    if (Watchdog::stop_requested()) server.Stop();
  }
  conversation.get();
}

}  // namespace millrace::fuzz

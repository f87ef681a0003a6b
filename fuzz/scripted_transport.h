#pragma once

#include <deque>
#include <string_view>

// Linked in the place of everything in remote/rpc that uses gRPC, so that no socket is ever opened.
namespace millrace::fuzz {

// Hands the request to the one Listener, and throws its refusal.
void Request(const char* method, std::string_view request);

// What the other tasks answer, in turn and at once. An empty one is a refusal, and after the last they are
// unreachable.
std::deque<std::string_view>& PeerReplies();

}  // namespace millrace::fuzz

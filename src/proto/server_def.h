#pragma once

#include <map>
#include <string>

#include "proto/wire.h"

namespace millrace {

// A cluster, and one task's place in it.
struct ServerDef {
  // From a job's name and a task's index to its "host:port".
  std::map<std::string, std::map<int, std::string>> jobs;
  std::string job;
  int task = 0;
  std::string protocol;
  // If not 0, the task listens here instead of on the port that the others know.
  int port = 0;
  // A serialized ConfigProto, and whether that asks to share no variables with other clients.
  std::string config;
  bool isolates_state = false;
  std::string other_fields;
};

ServerDef ParseServerDef(WireReader reader);
void Write(WireWriter& writer, const ServerDef& def);

}  // namespace millrace

#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace millrace {

// What Millrace obeys of a ConfigProto. Zero means "choose for me", or "no limit".
struct SessionConfig {
  int intra_op_threads = 0;
  int inter_op_threads = 0;
  // By device type, such as "CPU".
  std::map<std::string, int, std::less<>> device_count;
  bool allow_soft_placement = false;
  int64_t operation_timeout_ms = 0;
  // No part of a ConfigProto: where the work that nobody placed runs, as in "gpu" or "/device:SYCL:0".
  std::string device;

  // One, unless `device_count` says otherwise.
  int cpu_count() const;
};

SessionConfig ParseSessionConfig(std::string_view bytes);
std::string Serialize(const SessionConfig& config);

struct RunOptions {
  int64_t timeout_ms = 0;
  // Whether a model's nodes may touch the files that fed strings name; see ops/file_access.h.
  bool feeds_grant_file_access = true;
  // No part of the proto. If given, setting it cancels the run, and closing the session does not.
  const std::atomic<bool>* stop = nullptr;
};

RunOptions ParseRunOptions(std::string_view bytes);

}  // namespace millrace

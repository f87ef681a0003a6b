#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "base/hash.h"
#include "capi/graph.h"
#include "runtime/session.h"

struct TF_SessionOptions {
  millrace::SessionConfig config;
  std::string target;
};

struct TF_Session {
  struct UnfinishedRun {
    std::shared_ptr<millrace::PartialRun> run;
    // How many feeds, fetches and targets no part has named yet.
    int64_t names_left;
  };

  explicit TF_Session(std::shared_ptr<millrace::Session> session);
  ~TF_Session();

  const std::shared_ptr<millrace::Session> session;
  // Guards the partial runs.
  std::mutex mutex;
  millrace::StringMap<UnfinishedRun> partial_runs;
  int64_t partial_runs_started = 0;
};

namespace millrace::capi {

// The defaults for null options. A remote target is UNIMPLEMENTED.
SessionConfig ConfigOf(const TF_SessionOptions* options);

}  // namespace millrace::capi

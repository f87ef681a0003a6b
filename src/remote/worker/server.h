#pragma once

#include <condition_variable>
#include <memory>

#include "remote/rpc/listener.h"
#include "remote/worker/step.h"

namespace millrace::remote {

// Where the task that `def` names listens. Throws INVALID_ARGUMENT if the cluster lacks it.
Address OwnAddress(const ServerDef& def);

class Server final : public eager::Server {
 public:
  Server(const ServerDef& def, const Settings& settings);
  ~Server() override;

  uint64_t incarnation() const;

  const std::string& target() const override { return target_; }
  void Start() override;
  void Stop() override;
  void Join() override;

 private:
  class Service;
  enum class State { kNew, kStarted, kStopped };

  const std::shared_ptr<Service> service_;
  Listener listener_;
  const std::string target_;
  std::mutex mutex_;
  std::condition_variable has_changed_;
  State state_ = State::kNew;
};

}  // namespace millrace::remote

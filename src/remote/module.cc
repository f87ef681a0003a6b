#include "remote/membership.h"
#include "remote/worker/server.h"

using namespace millrace;

namespace {

std::unique_ptr<eager::Server> NewServer(const ServerDef& def) {
  return std::make_unique<remote::Server>(def, remote::Settings::FromEnvironment());
}

}  // namespace

const eager::RemoteModule* millrace_remote_module() {
  static constexpr eager::RemoteModule kModule = {NewServer, remote::NewMembership};
  return &kModule;
}

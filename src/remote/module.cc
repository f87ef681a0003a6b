#include "remote/membership.h"
#include "remote/worker/server.h"

using namespace millrace;

const eager::RemoteModule* millrace_remote_module() {
  static constexpr eager::RemoteModule kModule = {[](const ServerDef& def) -> std::unique_ptr<eager::Server> {
                                                    return std::make_unique<remote::Server>(
                                                        def, remote::Settings::FromEnvironment());
                                                  },
                                                  remote::NewMembership};
  return &kModule;
}

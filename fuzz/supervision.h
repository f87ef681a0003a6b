#pragma once

#include "base/function_ref.h"
#include "runtime/session.h"

namespace millrace::fuzz {

// Runs `step`, and returns whether it succeeded. Only an error that blames Millrace itself is thrown on.
bool Attempt(FunctionRef<void()> step);

// Gives one input its share of processor time, which unlike the clock does not depend on the machine's load.
// An endless loop is a valid model, so it is first asked to stop; an input that ignores that is a finding.
class Watchdog {
 public:
  Watchdog();
  ~Watchdog();

  static const std::atomic<bool>& stop_requested();
  // Closes the session when the time is up, during `body`.
  static void Guard(Session& session, FunctionRef<void()> body);
};

}  // namespace millrace::fuzz

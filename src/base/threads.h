#pragma once

#include <functional>
#include <thread>

#include "base/function_ref.h"

namespace millrace {

// A thread of Millrace's own. It blocks all signals, so that the host's go to the host's threads.
std::thread StartThread(std::function<void()> body);

// For a call in which another library may start threads, which inherit their creator's mask.
void WithSignalsBlocked(FunctionRef<void()> call);

}  // namespace millrace

#pragma once

#include <functional>
#include <thread>

namespace millrace {

// A thread of Millrace's own. It blocks all signals, so that the host's go to the host's threads.
std::thread StartThread(std::function<void()> body);

}  // namespace millrace

#include "supervision.h"

#include <sys/time.h>

#include <csignal>
#include <cstdlib>

namespace millrace::fuzz {
namespace {

// The share is one tick. The rest allows for one kernel call, which cannot be stopped, under the sanitizers.
constexpr timeval kTick = {.tv_usec = 250'000};
constexpr int kMostTicks = 80;

std::atomic<int> ticks = 0;
std::atomic<bool> stop = false;
std::atomic<Session*> guarded = nullptr;

void OnTick(int /*signal*/) {
  stop = true;
  if (Session* session = guarded) session->Close();
  if (++ticks > kMostTicks) std::abort();
}

void TickEvery(timeval interval) {
  const itimerval timer = {interval, interval};
  setitimer(ITIMER_PROF, &timer, nullptr);
}

}  // namespace

bool Attempt(FunctionRef<void()> step) {
  try {
    step();
    return true;
  } catch (...) {
    const Error error = CurrentError();
    // TensorFlow answers INTERNAL where a call declares other results than its function's.
    if (error.code() == Code::kInternal && error.message().find("' declares ") == std::string::npos) throw;
    return false;
  }
}

Watchdog::Watchdog() {
  ticks = 0;
  stop = false;
  std::signal(SIGPROF, OnTick);
  TickEvery(kTick);
}

Watchdog::~Watchdog() { TickEvery({}); }

const std::atomic<bool>& Watchdog::stop_requested() { return stop; }

void Watchdog::Guard(Session& session, FunctionRef<void()> body) {
  const auto release = [](Session* /*session*/) { guarded = nullptr; };
  const std::unique_ptr<Session, decltype(release)> scope(guarded = &session);
  body();
}

}  // namespace millrace::fuzz

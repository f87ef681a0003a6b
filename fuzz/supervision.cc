#include "supervision.h"

#include <sys/time.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

namespace millrace::fuzz {
namespace {

// The share is one tick. The rest allows for one kernel call, which cannot be stopped, under the sanitizers.
constexpr timeval kTick = {.tv_usec = 250'000};
constexpr int kMostTicks = 80;

// TensorFlow answers INTERNAL where a call declares other results than its function's, and gRPC where a reply
// makes no sense.
constexpr const char* kInternalByConvention[] = {"' declares ", " does not fit the request"};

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
    const auto is_said = [&](const char* text) { return error.message().find(text) != std::string::npos; };
    if (error.code() == Code::kInternal && std::ranges::none_of(kInternalByConvention, is_said)) throw;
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

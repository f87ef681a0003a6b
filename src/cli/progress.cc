#include "cli/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/threads.h"
#include "cli/stopwatch.h"

namespace millrace::cli {
namespace {

// A line that shows for less than this is only a flicker.
constexpr std::chrono::milliseconds kFirstDelay(400);
constexpr std::chrono::milliseconds kRedrawDelay(100);
constexpr const char* kClearLine = "\r\033[K";

bool IsTerminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::string Bar(double share) {
  constexpr size_t kWidth = 24;
  return fmt::format("[{:<{}}] {:3.0f}%", std::string(static_cast<size_t>(share * kWidth), '#'), kWidth,
                     100 * share);
}

}  // namespace

Progress::Progress(std::string activity, double expected_seconds) {
  if (!IsTerminal()) return;
  painter_ = StartThread(
      [this, activity = std::move(activity), expected_seconds] { Draw(activity, expected_seconds); });
}

Progress::~Progress() {
  if (!painter_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    is_over_ = true;
  }
  ended_.notify_one();
  painter_.join();
}

void Progress::Draw(const std::string& activity, double expected_seconds) {
  const Stopwatch watch;
  std::unique_lock lock(mutex_);
  const auto is_over = [this] { return is_over_; };
  if (ended_.wait_for(lock, kFirstDelay, is_over)) return;
  do {
    const std::string amount = expected_seconds > 0 ? Bar(std::min(watch.seconds() / expected_seconds, 1.0))
                                                    : fmt::format("{:.1f} s", watch.seconds());
    std::fprintf(stderr, "%s%s %s", kClearLine, activity.c_str(), amount.c_str());
  } while (!ended_.wait_for(lock, kRedrawDelay, is_over));
  std::fputs(kClearLine, stderr);
}

}  // namespace millrace::cli

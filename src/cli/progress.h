#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <thread>

namespace millrace::cli {

// While it lives, and once the work has proved long, a line on the standard error says what is going on.
// It leaves no trace, and does nothing unless that is a terminal. Print nothing meanwhile.
class Progress {
 public:
  // With `expected_seconds` the line has a bar, and without it the time so far.
  explicit Progress(std::string activity, double expected_seconds = 0);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

 private:
  void Draw(const std::string& activity, double expected_seconds);

  std::mutex mutex_;
  std::condition_variable ended_;
  bool is_over_ = false;
  std::thread painter_;
};

template <typename Work>
auto WithProgress(std::string activity, const Work& work, double expected_seconds = 0) {
  const Progress progress(std::move(activity), expected_seconds);
  return work();
}

}  // namespace millrace::cli

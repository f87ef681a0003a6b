// Replays each input that once found a fault: regressions/TARGET/NAME.

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/memory_limit.h"
#include "targets.h"

namespace millrace::fuzz {
namespace {

TEST(Regressions, EndInAStatus) {
  LimitEachAllocation(kLargestAllocation);
  int count = 0;
  for (const auto& folder : std::filesystem::directory_iterator(MILLRACE_REGRESSIONS)) {
    const auto target = std::ranges::find(Targets(), folder.path().filename().string(), &Target::name);
    ASSERT_NE(target, Targets().end()) << folder;
    for (const auto& file : std::filesystem::directory_iterator(folder)) {
      EXPECT_NO_THROW(target->Try(ReadFile(file.path()))) << file;
      ++count;
    }
  }
  EXPECT_GT(count, 0);
}

}  // namespace
}  // namespace millrace::fuzz

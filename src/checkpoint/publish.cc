// Only one file can be replaced at a time, so the index's rename must be the step that switches checkpoints,
// and the new shards must not take the old ones' names before it. A shard's name holds the number of shards,
// which the index gives, and readers open only the shards that entries point to. So where the names would
// collide, the new checkpoint is first published as if it had one more shard, and then again under its proper
// names.

#include "checkpoint/publish.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <set>
#include <vector>

#include "base/files.h"

namespace millrace::checkpoint {
namespace {

// Keeps other savers out of a folder, and orders its renames on the disk. Both are best effort, since not
// every file system can lock or flush a folder.
class LockedFolder {
 public:
  explicit LockedFolder(const std::string& path)
      : descriptor_(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    TEMP_FAILURE_RETRY(flock(descriptor_, LOCK_EX));
  }
  ~LockedFolder() {
    flock(descriptor_, LOCK_UN);  // A child that was forked meanwhile would otherwise keep the lock.
    close(descriptor_);
  }
  LockedFolder(const LockedFolder&) = delete;
  LockedFolder& operator=(const LockedFolder&) = delete;

  void Flush() const { fsync(descriptor_); }

 private:
  int descriptor_;
};

// Gives a file a second name, in place of whatever has it. Copies only where there are no hard links.
void Duplicate(const std::string& from, const std::string& to, const std::string& staging) {
  std::error_code error;
  if (linkat(AT_FDCWD, from.c_str(), AT_FDCWD, staging.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    std::filesystem::copy_file(from, staging, error);
  }
  if (!error) std::filesystem::rename(staging, to, error);
  unlink(staging.c_str());  // A rename between two names of one file leaves both.
  if (error) Fail(CodeOfErrno(error.value()), "cannot move {} to {}: {}", from, to, error.message());
}

// Returns the shards' new names.
std::vector<std::string> Switch(const LockedFolder& folder, const std::string& prefix, const Index& index,
                                std::span<const std::string> shards) {
  std::vector<std::string> names;
  try {
    for (const std::string& shard : shards) {
      names.push_back(ShardPath(prefix, static_cast<int>(names.size()), index.num_shards));
      Duplicate(shard, names.back(), StagingPath(prefix));
    }
    folder.Flush();
    WriteIndex(prefix, index);
  } catch (...) {
    // No index points to them, and the disk may well be full.
    for (const std::string& name : names) unlink(name.c_str());
    throw;
  }
  folder.Flush();
  return names;
}

Index EarlierIndex(const std::string& prefix) {
  try {
    return ReadIndex(prefix);
  } catch (const Error&) {
    return {};  // There is nothing whole to protect.
  }
}

}  // namespace

std::string StagingPath(const std::string& prefix) {
  return fmt::format("{}.data-staged-{:08x}", prefix, std::random_device()());
}

void Publish(const std::string& prefix, Index index, std::span<const std::string> shards) {
  const LockedFolder folder(ParentFolder(prefix));
  const Index earlier = EarlierIndex(prefix);
  const int count = static_cast<int>(shards.size());
  std::set<std::string> leftovers(shards.begin(), shards.end());
  for (const auto& [key, entry] : earlier.entries)
    leftovers.insert(ShardPath(prefix, entry.shard, earlier.num_shards));

  std::vector<std::string> names(shards.begin(), shards.end());
  if (earlier.num_shards == count) {
    index.num_shards = count + 1;
    names = Switch(folder, prefix, index, names);
    leftovers.insert(names.begin(), names.end());
  }
  index.num_shards = count;
  names = Switch(folder, prefix, index, names);

  // By place and not by spelling: a merge may take a checkpoint at `prefix` as one of its parts.
  const auto place_of = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::canonical(ParentFolder(path), ignored) / std::filesystem::path(path).filename();
  };
  std::set<std::filesystem::path> kept;
  for (const std::string& name : names) kept.insert(place_of(name));
  for (const std::string& leftover : leftovers) {
    if (!kept.contains(place_of(leftover))) unlink(leftover.c_str());
  }
}

}  // namespace millrace::checkpoint

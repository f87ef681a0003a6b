#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace millrace::gpu {

// Compiled kernels that outlast the process. Any number of processes may share a folder. An entry holds its
// whole key and a checksum, so neither a collision nor damage can give a wrong binary. Trouble with the
// folder is never an error: the cache is then empty.
class DiskCache {
 public:
  // In MILLRACE_CACHE_DIR, or else in millrace under XDG_CACHE_HOME or ~/.cache. It holds at most
  // MILLRACE_CACHE_LIMIT bytes.
  DiskCache();

  std::optional<std::string> Find(std::string_view key) const;
  // Drops the least recently used entries to make room.
  void Store(std::string_view key, std::string_view binary) const;

 private:
  bool IsPrivate() const;
  std::string PathOf(std::string_view key) const;
  void Trim() const;

  // Empty if there is none.
  std::string folder_;
  size_t limit_;
};

}  // namespace millrace::gpu

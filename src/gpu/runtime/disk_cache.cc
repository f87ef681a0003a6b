#include "gpu/runtime/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "checkpoint/crc32c.h"
#include "gpu/runtime/byte_setting.h"
#include "ops/text/hashes.h"

namespace millrace::gpu {
namespace {

constexpr std::string_view kSuffix = ".kernels";
// A large model's kernels come to a few megabytes for each input shape.
constexpr size_t kDefaultLimit = size_t{1} << 30;

std::string ChooseFolder() {
  const auto setting = [](const char* variable) {
    const char* value = secure_getenv(variable);
    return std::string(value != nullptr ? value : "");
  };
  if (const std::string own = setting("MILLRACE_CACHE_DIR"); !own.empty()) return own + "/kernels";
  if (const std::string xdg = setting("XDG_CACHE_HOME"); xdg.starts_with('/'))
    return xdg + "/millrace/kernels";
  if (const std::string home = setting("HOME"); home.starts_with('/'))
    return home + "/.cache/millrace/kernels";
  return "";
}

// An entry is this line, the key and the binary. Its length is fixed.
std::string Header(std::string_view key, std::string_view binary) {
  return fmt::format("millrace kernels 1 {:016x} {:016x} {:08x}\n", key.size(), binary.size(),
                     checkpoint::Crc32c(binary));
}

}  // namespace

DiskCache::DiskCache()
    : folder_(ChooseFolder()), limit_(ByteSetting("MILLRACE_CACHE_LIMIT", kDefaultLimit)) {}

// Entries are code, so whoever can write them can run it in this process.
bool DiskCache::IsPrivate() const {
  struct stat status {};
  return lstat(folder_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

std::string DiskCache::PathOf(std::string_view key) const {
  return fmt::format("{}/{:016x}{}", folder_, ops::Fingerprint(key), kSuffix);
}

std::optional<std::string> DiskCache::Find(std::string_view key) const try {
  const std::string path = PathOf(key);
  if (!IsPrivate() || !FileExists(path) || InputFile(path).size() > limit_) return std::nullopt;
  const std::string entry = ReadFile(path);
  const size_t key_start = Header("", "").size();
  if (entry.size() < key_start + key.size()) return std::nullopt;
  const std::string_view binary = std::string_view(entry).substr(key_start + key.size());
  if (!entry.starts_with(Header(key, binary)) || entry.compare(key_start, key.size(), key) != 0)
    return std::nullopt;
  // The time of the last use, for Trim.
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return std::string(binary);
} catch (const Error&) {
  return std::nullopt;
}

void DiskCache::Store(std::string_view key, std::string_view binary) const try {
  const std::string header = Header(key, binary);
  if (folder_.empty() || header.size() + key.size() + binary.size() > limit_) return;
  MakeFolders(ParentFolder(folder_));
  mkdir(folder_.c_str(), S_IRWXU);
  if (!IsPrivate()) return;
  OutputFile file(PathOf(key));
  for (const std::string_view part : {std::string_view(header), key, binary}) file.Append(part);
  file.Commit();
  Trim();
} catch (const Error&) {
  // The kernels are compiled again next time.
}

void DiskCache::Trim() const {
  struct Entry {
    std::pair<time_t, int64_t> used;
    size_t bytes;
    std::string name;
  };
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(folder_.c_str()), closedir);
  if (!folder) return;
  std::vector<Entry> entries;
  size_t total = 0;
  while (const dirent* file = readdir(folder.get())) {
    // This counts the halves that killed writers left, too.
    if (std::string_view(file->d_name).find(kSuffix) == std::string_view::npos) continue;
    struct stat status {};
    if (fstatat(dirfd(folder.get()), file->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    entries.push_back(
        {{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, static_cast<size_t>(status.st_size), file->d_name});
    total += status.st_size;
  }
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.used > b.used; });
  for (; total > limit_; entries.pop_back()) {
    unlinkat(dirfd(folder.get()), entries.back().name.c_str(), 0);
    total -= entries.back().bytes;
  }
}

}  // namespace millrace::gpu

#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <map>
#include <mutex>
#include <random>
#include <system_error>

#include "base/error.h"

namespace millrace {
namespace {

constexpr std::string_view kMemoryRoot = "/millrace-in-memory/";

using MemoryFile = std::shared_ptr<const std::string_view>;

struct MemoryFiles {
  std::mutex mutex;
  std::map<std::string, MemoryFile> by_path;
};

// Never destroyed, since a client may delete a model from its own exit handler.
MemoryFiles& TheMemoryFiles() {
  static auto* files = new MemoryFiles;
  return *files;
}

MemoryFile FindInMemory(const std::string& path) {
  if (!path.starts_with(kMemoryRoot)) return nullptr;
  MemoryFiles& files = TheMemoryFiles();
  const std::lock_guard lock(files.mutex);
  const auto found = files.by_path.find(path);
  return found != files.by_path.end() ? found->second : nullptr;
}

void PutInMemory(const std::string& folder, std::string_view name, MemoryFile file) {
  MemoryFiles& files = TheMemoryFiles();
  const std::lock_guard lock(files.mutex);
  files.by_path[fmt::format("{}/{}", folder, name)] = std::move(file);
}

const char* SystemPath(const std::string& path) {
  Require(path.find('\0') == std::string::npos, "the path {} holds a NUL byte", path.c_str());
  return path.c_str();
}

int Open(const std::string& path, int flags) { return open(SystemPath(path), flags | O_CLOEXEC, 0666); }

}  // namespace

void FailOnFile(std::string_view action, std::string_view path) {
  const int number = errno;
  Fail(CodeOfErrno(number), "cannot {} {}: {}", action, path, std::generic_category().message(number));
}

InputFile::InputFile(std::string path) : path_(std::move(path)), memory_(FindInMemory(path_)) {
  if (memory_) {
    size_ = memory_->size();
    return;
  }
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  descriptor_ = Open(path_, O_RDONLY | O_NONBLOCK);
  if (descriptor_ < 0) FailOnFile("open", path_);
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    Fail(Code::kFailedPrecondition, "cannot read {}: it is not a regular file", path_);
  }
  size_ = status.st_size;
}

InputFile::~InputFile() {
  if (!memory_) close(descriptor_);
}

void InputFile::ReadAt(uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    char* to = reinterpret_cast<char*>(into.data());
    const ssize_t count = memory_
                              ? static_cast<ssize_t>(memory_->copy(to, into.size(), std::min(offset, size_)))
                              : TEMP_FAILURE_RETRY(pread(descriptor_, to, into.size(), offset));
    if (count < 0) FailOnFile("read", path_);
    if (count == 0) Fail(Code::kOutOfRange, "{} ends {} bytes too soon", path_, into.size());
    into = into.subspan(count);
    offset += count;
  }
}

MemoryFolder::MemoryFolder() {
  static std::atomic<uint64_t> count = 0;
  path_ = fmt::format("{}{}", kMemoryRoot, ++count);
}

MemoryFolder::~MemoryFolder() {
  const std::string prefix = path_ + "/";
  MemoryFiles& files = TheMemoryFiles();
  const std::lock_guard lock(files.mutex);
  std::erase_if(files.by_path, [&](const auto& file) { return file.first.starts_with(prefix); });
}

void MemoryFolder::Add(std::string_view name, std::string_view bytes) {
  const auto copy = std::make_shared<std::pair<std::string, std::string_view>>(bytes, "");
  copy->second = copy->first;
  PutInMemory(path_, name, MemoryFile(copy, &copy->second));
}

void MemoryFolder::Borrow(std::string_view name, std::string_view bytes) {
  PutInMemory(path_, name, std::make_shared<const std::string_view>(bytes));
}

void MemoryFolder::Remove(std::string_view name) { PutInMemory(path_, name, nullptr); }

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)), temporary_(fmt::format("{}.tmp{:08x}", path_, std::random_device()())) {
  // The rename would put a file in the place of a device or a pipe.
  if (struct stat status{}; stat(SystemPath(path_), &status) == 0 && !S_ISREG(status.st_mode)) {
    Fail(Code::kFailedPrecondition, "cannot write {}: it is not a regular file", path_);
  }
  descriptor_ = Open(temporary_, O_WRONLY | O_CREAT | O_EXCL);
  if (descriptor_ < 0) FailOnFile("create", path_);
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void OutputFile::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) FailOnFile("write", path_);
    bytes.remove_prefix(count);
  }
}

void OutputFile::Commit() {
  if (fdatasync(descriptor_) != 0 || std::rename(temporary_.c_str(), path_.c_str()) != 0) {
    FailOnFile("write", path_);
  }
  temporary_.clear();
}

bool FileExists(const std::string& path) {
  struct stat status {};
  return FindInMemory(path) || (stat(SystemPath(path), &status) == 0 && S_ISREG(status.st_mode));
}

std::string ParentFolder(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "." : std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string AbsolutePath(const std::string& path) {
  if (path.starts_with('/')) return path;
  char working[PATH_MAX];
  if (getcwd(working, sizeof(working)) == nullptr) FailOnFile("find the working folder for", path);
  return fmt::format("{}/{}", working, path);
}

void MakeFolders(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string folder = path.substr(0, end);
    if (mkdir(SystemPath(folder), 0777) != 0 && errno != EEXIST) FailOnFile("make the folder", folder);
  }
}

std::string ReadFile(const std::string& path) {
  const InputFile file(path);
  std::string bytes(file.size(), '\0');
  file.ReadAt(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void WriteFile(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.Append(bytes);
  file.Commit();
}

}  // namespace millrace

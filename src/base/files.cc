#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "base/error.h"

namespace millrace {
namespace {

int Open(const std::string& path, int flags) {
  Require(path.find('\0') == std::string::npos, "the path {} holds a NUL byte", path.c_str());
  return open(path.c_str(), flags | O_CLOEXEC, 0666);
}

}  // namespace

void FailOnFile(std::string_view action, std::string_view path) {
  const int number = errno;
  Fail(CodeOfErrno(number), "cannot {} {}: {}", action, path, std::generic_category().message(number));
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
InputFile::InputFile(std::string path)
    : path_(std::move(path)), descriptor_(Open(path_, O_RDONLY | O_NONBLOCK)) {
  if (descriptor_ < 0) FailOnFile("open", path_);
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    Fail(Code::kFailedPrecondition, "cannot read {}: it is not a regular file", path_);
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::ReadAt(uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(descriptor_, into.data(), into.size(), offset));
    if (count < 0) FailOnFile("read", path_);
    if (count == 0) Fail(Code::kOutOfRange, "{} ends {} bytes too soon", path_, into.size());
    into = into.subspan(count);
    offset += count;
  }
}

OutputFile::OutputFile(std::string path)
    : path_(std::move(path)),
      temporary_(fmt::format("{}.tmp{:08x}", path_, std::random_device()())),
      descriptor_(Open(temporary_, O_WRONLY | O_CREAT | O_EXCL)) {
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

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace millrace {

// All of these throw an Error that names the path, with the code that errno stands for. Files are read into
// owned memory and never mapped: a mapped file that someone truncates would kill the process.

class InputFile {
 public:
  explicit InputFile(std::string path);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }
  // Safe from many threads. Throws OUT_OF_RANGE if the file ends first.
  void ReadAt(uint64_t offset, std::span<std::byte> into) const;

 private:
  std::string path_;
  int descriptor_;
  uint64_t size_ = 0;
};

// Writes beside `path`, and takes its place only in Commit. Until then an earlier file stays whole.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void Append(std::string_view bytes);
  // Flushes to the disk and renames.
  void Commit();

 private:
  std::string path_;
  std::string temporary_;
  int descriptor_;
};

std::string ReadFile(const std::string& path);
void WriteFile(const std::string& path, std::string_view bytes);

// Throws for the current errno: "cannot <action> <path>: <reason>".
[[noreturn]] void FailOnFile(std::string_view action, std::string_view path);

}  // namespace millrace

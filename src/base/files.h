#pragma once

#include <cstdint>
#include <memory>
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
  int descriptor_ = -1;
  // Set instead of the descriptor for a file of a MemoryFolder.
  std::shared_ptr<const std::string_view> memory_;
  uint64_t size_ = 0;
};

// Files that exist only in this process, and only while the folder lives. InputFile, ReadFile and FileExists
// find them under path().
class MemoryFolder {
 public:
  MemoryFolder();
  ~MemoryFolder();
  MemoryFolder(const MemoryFolder&) = delete;
  MemoryFolder& operator=(const MemoryFolder&) = delete;

  const std::string& path() const { return path_; }
  // Keeps a copy of the bytes.
  void Add(std::string_view name, std::string_view bytes);
  // The bytes must stay until the file is removed.
  void Borrow(std::string_view name, std::string_view bytes);
  void Remove(std::string_view name);

 private:
  std::string path_;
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

// Whether `path` leads to a regular file.
bool FileExists(const std::string& path);
// The text before the last slash, or "." where there is none.
std::string ParentFolder(std::string_view path);
// Puts the working folder before a relative path. It follows no links.
std::string AbsolutePath(const std::string& path);
// Makes the folder and any that are missing above it.
void MakeFolders(const std::string& path);

std::string ReadFile(const std::string& path);
void WriteFile(const std::string& path, std::string_view bytes);

// Throws for the current errno: "cannot <action> <path>: <reason>".
[[noreturn]] void FailOnFile(std::string_view action, std::string_view path);

}  // namespace millrace

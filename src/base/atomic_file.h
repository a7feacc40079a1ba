#pragma once

#include <cstdio>
#include <filesystem>
#include <span>
#include <string_view>

namespace tandem {

// Writes beside a file and then takes its place, so that whenever the process or the machine stops,
// the file is either what it was or complete. One writer at a time.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();  // Without commit(), drops what was written.
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  std::FILE* file_;
};

void replace_file(const std::filesystem::path& path, std::string_view content);

// Makes a folder if need be, and keeps other processes from writing to it while this lasts.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_ = -1;
};

}  // namespace tandem

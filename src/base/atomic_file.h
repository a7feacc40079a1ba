#pragma once

#include <cstdio>
#include <filesystem>
#include <span>
#include <string_view>

namespace tandem {

// Writes a temporary file and then renames it over the target. So whenever the process or the
// machine stops, the target is either unchanged or complete. There may be only one writer at a
// time.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();  // Without commit(), it discards what was written.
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

// Creates a folder if necessary, and locks it against other processes for as long as this lives.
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

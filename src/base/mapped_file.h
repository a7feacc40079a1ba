#pragma once

#include <atomic>
#include <cstddef>
#include <ctime>
#include <filesystem>
#include <memory>
#include <span>

#include "base/open_file.h"

namespace tandem {

struct MappedRange;

// A regular file, mapped read-only.
//
// If the file is truncated, or its disk fails, reading it raises SIGBUS. The process then exits
// with an error that names the file, unless the file was mapped under a MappingGuard.
class MappedFile {
 public:
  explicit MappedFile(std::filesystem::path path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  [[nodiscard]] int descriptor() const { return file_.descriptor(); }

  // These two see whether the file has been written to since it was mapped.
  [[nodiscard]] bool has_changed() const;
  void check_unchanged() const;

  // Stops counting `range` as resident memory. It stays readable.
  void release(std::span<const std::byte> range) const;

  // Checks that `file` is unchanged, and gives some of its bytes. The pointer keeps the file
  // mapped, and releases those bytes when it goes.
  static std::shared_ptr<const std::byte> lend(const std::shared_ptr<const MappedFile>& file,
                                               uint64_t offset, uint64_t bytes);

 private:
  std::filesystem::path path_;
  OpenFile file_;
  std::span<const std::byte> bytes_;
  timespec modified_{};
  MappedRange* range_ = nullptr;
};

// Lets a server survive a file that is truncated while a model loads. While the guard lives, the
// lost bytes of any file that its thread mapped read as zeros, on every thread. Use what was read
// only if failed() is false afterwards. A thread may have one guard at a time.
class MappingGuard {
 public:
  MappingGuard();
  ~MappingGuard();
  MappingGuard(const MappingGuard&) = delete;
  MappingGuard& operator=(const MappingGuard&) = delete;

  [[nodiscard]] bool failed() const { return failed_; }

 private:
  friend struct MappedRange;

  std::atomic<bool> failed_ = false;
};

}  // namespace tandem

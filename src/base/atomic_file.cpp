#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/files.h"

namespace tandem {

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)),
      partial_(path_.string() + ".partial"),
      file_(std::fopen(partial_.c_str(), "we")) {
  if (file_ == nullptr) fail_to_write();
}

AtomicFile::~AtomicFile() {
  std::fclose(file_);
  ::unlink(partial_.c_str());
}

void AtomicFile::fail_to_write() const {
  fail("{}: cannot write it: {}. Make room or give access, and run this again.", path_.string(),
       errno_text(errno));
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail_to_write();
}

void AtomicFile::commit() {
  if (std::fflush(file_) != 0 || ::fdatasync(::fileno(file_)) != 0 ||
      std::rename(partial_.c_str(), path_.c_str()) != 0) {
    fail_to_write();
  }
}

void replace_file(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(content)));
  file.commit();
}

FolderLock::FolderLock(const std::filesystem::path& folder) {
  if (const std::error_code error = make_writable_folder(folder)) {
    fail("cannot write to {}: {}. Name another folder.", folder.string(), error.message());
  }
  descriptor_ = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // Some network file systems have no locks, which is no reason to stop.
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    ::close(descriptor_);
    fail("another process is writing to {}. Stop it, or name another folder.", folder.string());
  }
}

FolderLock::~FolderLock() { ::close(descriptor_); }

}  // namespace tandem

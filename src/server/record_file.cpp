#include "server/record_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace tandem::server {

RecordFile::RecordFile(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) {
  if (descriptor_ >= 0) return;
  fail("cannot write {}: {}. Give --record another file.", printable(path_.string()),
       errno_text(errno));
}

RecordFile::~RecordFile() { ::close(descriptor_); }

void RecordFile::append(std::string_view line) {
  const std::string text = std::string(line) + "\n";
  const std::lock_guard lock(mutex_);
  const ssize_t written = ::write(descriptor_, text.data(), text.size());
  int error = written < 0 ? errno : ENOSPC;
  const bool failed = written != std::ssize(text);
  if (failed && written > 0 &&
      ::ftruncate(descriptor_, ::lseek(descriptor_, 0, SEEK_CUR) - written) != 0) {
    error = errno;
  }
  if (!std::exchange(failing_, failed) && failed) {
    log::warn("requests are not being recorded: {}: {}.", path_.string(), errno_text(error));
  }
}

}  // namespace tandem::server

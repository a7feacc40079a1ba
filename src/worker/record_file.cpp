#include "worker/record_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"

namespace tandem::worker {

RecordFile::RecordFile(std::filesystem::path path)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) {
  const std::string name = printable(path_.string());
  struct stat status{};
  if (descriptor_ < 0 || ::fstat(descriptor_, &status) != 0) {
    fail("cannot write {}: {}. Give --record another file.", name, errno_text(errno));
  }
  if (!S_ISREG(status.st_mode)) return;
  if ((status.st_mode & (S_IRGRP | S_IROTH)) != 0) {
    log::warn("other users can read {}, which will hold prompts. Use chmod 600.", name);
  }
  const auto read_at = [&](off_t offset, size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(std::max<ssize_t>(::pread(descriptor_, bytes.data(), size, offset), 0));
    return bytes;
  };
  const std::string start(without_bom(read_at(0, 4096)));
  if (const size_t first = start.find_first_not_of(" \t\r\n");
      first < start.size() && start[first] != '{') {
    ::close(descriptor_);
    fail("{} does not hold JSON Lines. Give --record another file.", name);
  }
  if (status.st_size > 0 && read_at(status.st_size - 1, 1) != "\n") append("");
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

}  // namespace tandem::worker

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
namespace {

int open_record(const std::filesystem::path& path) {
  return ::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

}  // namespace

RecordFile::RecordFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open_record(path_)) {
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

// Until the path can be opened, lines go on into the old file. Returns false if that was deleted.
bool RecordFile::follow_rotation() {
  struct stat held{};
  struct stat named{};
  if (::fstat(descriptor_, &held) != 0 || !S_ISREG(held.st_mode)) return true;
  if (::stat(path_.c_str(), &named) == 0 && named.st_ino == held.st_ino &&
      named.st_dev == held.st_dev) {
    return true;
  }
  const int next = open_record(path_);
  if (next >= 0) ::close(std::exchange(descriptor_, next));
  return next >= 0 || held.st_nlink > 0;
}

void RecordFile::append(std::string_view line) {
  const std::string text = std::string(line) + "\n";
  const std::lock_guard lock(mutex_);
  const ssize_t written = follow_rotation() ? ::write(descriptor_, text.data(), text.size()) : -1;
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

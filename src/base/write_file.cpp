// Overwrites a file that the user named.

#include <sys/stat.h>

#include <random>

#include "base/files.h"
#include "base/open_file.h"

namespace tandem {
namespace {

// Returns false, with errno set, if it fails.
bool write_all(int descriptor, std::string_view content) {
  while (!content.empty()) {
    const ssize_t count = ::write(descriptor, content.data(), content.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) content.remove_prefix(count);
  }
  return true;
}

// Writes a new file beside `path`, and renames it. Returns 0 or an errno value.
int write_and_rename(const std::filesystem::path& path, std::string_view content,
                     const struct stat* old) {
  const std::filesystem::path partial =
      path.parent_path() / fmt::format(".tandem-{:08x}.partial", std::random_device()());
  const int file = ::open(partial.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          old != nullptr ? 0600 : 0666);
  if (file < 0) return errno;
  if (old != nullptr) {
    // Only root may give a file away, and some file systems have no owners or modes.
    [[maybe_unused]] const int refused = ::fchown(file, old->st_uid, old->st_gid);
    ::fchmod(file, old->st_mode & 0777);
  }
  const bool done = write_all(file, content) && ::fdatasync(file) == 0 &&
                    ::rename(partial.c_str(), path.c_str()) == 0;
  const int error = done ? 0 : errno;
  ::close(file);
  if (!done) ::unlink(partial.c_str());
  return error;
}

// Reserves a regular file's blocks first, so that a full disk is noticed before any byte changes.
int write_in_place(const std::filesystem::path& path, std::string_view content, bool is_regular) {
  const OpenFile file(path, O_WRONLY | O_CREAT);
  const auto size = static_cast<off_t>(content.size());
  if (is_regular && ::fallocate(file.descriptor(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
      (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
    return errno;
  }
  const bool done = write_all(file.descriptor(), content) &&
                    (!is_regular || ::ftruncate(file.descriptor(), size) == 0);
  return done ? 0 : errno;
}

int overwrite(const std::filesystem::path& path, std::string_view content) {
  if (!is_listed(path)) return write_and_rename(path, content, nullptr);
  std::error_code unresolved;
  const std::filesystem::path target = std::filesystem::canonical(path, unresolved);
  struct stat old{};
  if (unresolved || ::stat(target.c_str(), &old) != 0 || !S_ISREG(old.st_mode)) {
    return write_in_place(path, content, false);
  }
  if (::access(target.c_str(), W_OK) != 0) return errno;
  const int error = write_and_rename(target, content, &old);
  // The file may be writable although its folder is not, or may be bind-mounted into a container.
  const bool must_stay = error == EACCES || error == EPERM || error == EROFS || error == EBUSY;
  return must_stay ? write_in_place(target, content, true) : error;
}

}  // namespace

void write_file(const std::filesystem::path& path, std::string_view content) {
  if (const int error = overwrite(path, content); error != 0) {
    fail("{}: cannot write it: {}. Make room or give access, and run this again.", path.string(),
         errno_text(error));
  }
}

}  // namespace tandem

#include "engine/kv_cache/page_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/log.h"
#include "engine/kv_cache/page_file.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "tandem-pages-v";
constexpr std::string_view kExtension = ".page";
constexpr uint64_t kBlockBytes = 4096;
constexpr int64_t kNanoseconds = 1'000'000'000;

// Other processes may change the folder meanwhile, so what cannot be read is left out.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  return paths;
}

std::optional<Digest> key_of(const fs::path& file) {
  return file.extension() == kExtension ? digest_from_hex(file.stem().string()) : std::nullopt;
}

void discard(const fs::path& folder) {
  int pages = 0;
  for (const fs::path& file : entries_of(folder)) {
    if (key_of(file) && ::unlink(file.c_str()) == 0) ++pages;
  }
  ::rmdir(folder.c_str());
  if (pages == 0) return;
  log::info("discarded {} cached pages in {}, which are of another format or other numerics.",
            pages, printable(folder.string(), 300));
}

}  // namespace

PageFolder::PageFolder(const fs::path& parent, std::string_view numerics)
    : path_(parent / fmt::format("{}{}-{}", kFolderPrefix, page_file::kVersion, numerics)) {
  make();
  for (const fs::path& other : entries_of(parent)) {
    const std::string name = other.filename();
    if (name.starts_with(kFolderPrefix) && name != path_.filename()) discard(other);
  }
}

void PageFolder::make() const {
  std::error_code error;
  fs::create_directories(path_.parent_path(), error);
  // A prompt can be recovered from its pages, so only this user may read them.
  if (!error && ((::mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST) ||
                 ::access((path_ / ".").c_str(), R_OK | W_OK | X_OK) != 0)) {
    error.assign(errno, std::generic_category());
  }
  // A disk that is full now may have space later.
  if (error && error != std::errc::no_space_on_device) {
    fail("cannot use {}: {}. Give --cache-dir a folder that tandem may write to.", path_.string(),
         error.message());
  }
}

fs::path PageFolder::path_of(const Digest& key) const {
  return path_ / to_hex(key).append(kExtension);
}

std::vector<PageFolder::Listed> PageFolder::list() const {
  std::vector<Listed> files;
  for (const fs::path& file : entries_of(path_)) {
    const std::optional<Digest> key = key_of(file);
    struct stat status{};
    if (!key || ::lstat(file.c_str(), &status) != 0) continue;
    files.push_back({*key, status.st_mtim.tv_sec * kNanoseconds + status.st_mtim.tv_nsec,
                     footprint(status.st_size)});
  }
  return files;
}

bool PageFolder::set_stamp(const Digest& key, int64_t stamp) const {
  const std::array<timespec, 2> times{
      {{0, UTIME_OMIT}, {stamp / kNanoseconds, stamp % kNanoseconds}}};
  const fs::path path = path_of(key);
  return ::utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == 0 ||
         errno != ENOENT;
}

void PageFolder::remove(const Digest& key) const { ::unlink(path_of(key).c_str()); }

uint64_t PageFolder::footprint(uint64_t file_bytes) {
  return (file_bytes + kBlockBytes - 1) / kBlockBytes * kBlockBytes;
}

}  // namespace tandem

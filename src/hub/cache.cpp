#include "hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "hub/environment.h"
#include "hub/model_id.h"
#include "json/value.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const fs::path& path, int code) {
  fail("{}: cannot write it: {}. Set HF_HOME to a folder that you can write to and that has room.",
       path.string(), errno_text(code));
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_to_write(folder, error.value());
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// The name is random, because processes in different containers may share both a cache and a
// process id.
fs::path temporary_beside(const fs::path& path) {
  return path.parent_path() / fmt::format(".{:08x}.tmp", std::random_device()());
}

}  // namespace

WritableFile::WritableFile(fs::path path) : path_(std::move(path)) {
  make_folder(path_.parent_path());
  descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (descriptor_ < 0) fail_to_write(path_, errno);
}

WritableFile::~WritableFile() { ::close(descriptor_); }

void WritableFile::write_at(uint64_t position, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(position));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_to_write(path_, errno);
    position += count;
    bytes.remove_prefix(count);
  }
}

void WritableFile::truncate() const {
  if (::ftruncate(descriptor_, 0) != 0) fail_to_write(path_, errno);
}

void WritableFile::rename_to(const fs::path& target) const {
  if (::fsync(descriptor_) != 0 || ::rename(path_.c_str(), target.c_str()) != 0) {
    fail_to_write(target, errno);
  }
}

void write_atomically(const fs::path& path, std::string_view content) {
  const WritableFile file(temporary_beside(path));
  file.write_at(0, content);
  file.rename_to(path);
}

FileLock::FileLock(const fs::path& path, std::string_view purpose) {
  struct stat status{};
  // Some versions of filelock delete the file when they unlock it, and a lock on a deleted file
  // excludes nobody.
  do {
    const int descriptor = file_.emplace(path).descriptor();
    // This helps a cache that a group shares. It fails unless we own the file.
    ::fchmod(descriptor, 0664);
    if (::flock(descriptor, LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) {
        log::warn("{}: cannot lock it ({}), so run one download at a time.", path.string(),
                  errno_text(errno));
        return;
      }
      log::info("waiting for another process that is downloading {}", purpose);
      while (::flock(descriptor, LOCK_EX) != 0) {
        if (errno != EINTR) fail_to_write(path, errno);
      }
    }
    if (::fstat(descriptor, &status) != 0) fail_to_write(path, errno);
  } while (status.st_nlink == 0);
}

std::vector<std::string> files_below(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    if (is_file(at->path())) names.push_back(at->path().lexically_relative(folder));
  }
  return names;
}

std::vector<std::string> entries_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    if (std::string name = at->path().filename(); !name.starts_with('.'))
      names.push_back(std::move(name));
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> cached_repos() {
  constexpr std::string_view kPrefix = "models--";
  std::vector<std::string> repos;
  for (const std::string& entry : entries_in(cache_folder())) {
    const size_t slash = entry.find("--", kPrefix.size());
    if (!entry.starts_with(kPrefix) || slash == std::string::npos) continue;
    std::string repo = std::string(entry).replace(slash, 2, "/").substr(kPrefix.size());
    if (const auto id = ModelId::parse(repo); id && id->repo == repo)
      repos.push_back(std::move(repo));
  }
  return repos;
}

RepoCache::RepoCache(const std::string& repo) {
  const size_t slash = repo.find('/');
  folder_ =
      cache_folder() / fmt::format("models--{}--{}", repo.substr(0, slash), repo.substr(slash + 1));
}

fs::path RepoCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path RepoCache::gguf_headers(const std::string& commit) const {
  return folder_ / "gguf-headers" / commit;
}

fs::path RepoCache::blob(const std::string& hash) const { return folder_ / "blobs" / hash; }

fs::path RepoCache::partial_blob(const std::string& hash) const {
  return blob(hash + ".incomplete");
}

fs::path RepoCache::lock(const std::string& hash) const {
  return folder_.parent_path() / ".locks" / folder_.filename() / (hash + ".lock");
}

std::map<std::string, std::string> RepoCache::revisions() const {
  std::map<std::string, std::string> revisions;
  for (const std::string& commit : entries_in(folder_ / "snapshots")) {
    if (is_commit(commit)) revisions[commit] = commit;
  }
  for (const std::string& revision : files_below(folder_ / "refs")) {
    try {
      const std::optional<std::string> commit = commit_of(revision);
      if (!commit || revision.starts_with('.')) continue;
      revisions.erase(*commit);
      revisions[revision] = *commit;
    } catch (const Error& error) {
      log::debug("{}", error.what());
    }
  }
  return revisions;
}

std::optional<std::string> RepoCache::commit_of(const std::string& revision) const {
  if (is_commit(revision)) return revision;
  const fs::path ref = folder_ / "refs" / revision;
  if (!is_file(ref)) return std::nullopt;
  std::string commit = read_text_file(ref, 1024);
  if (commit.ends_with('\n')) commit.pop_back();
  return is_commit(commit) ? std::optional(commit) : std::nullopt;
}

void RepoCache::set_commit(const std::string& revision, const std::string& commit) const {
  make_folder(snapshot(commit));  // huggingface_hub treats a ref with no snapshot as damage.
  if (commit_of(revision) != commit) write_atomically(folder_ / "refs" / revision, commit);
}

bool RepoCache::known_absent(const std::string& commit, std::string_view name) const {
  if (is_file(folder_ / ".no_exist" / commit / name)) return true;
  const fs::path tree = folder_ / "trees" / (commit + ".json");
  if (!is_file(tree)) return false;
  try {
    const JsonValue files = JsonValue::read(tree)["files"];
    return files.is_object() && files[name].absent();
  } catch (const Error& error) {
    log::debug("asking the hub, as its cached listing is unreadable: {}", error.what());
    return false;
  }
}

void RepoCache::mark_absent(const std::string& commit, std::string_view name) const {
  try {
    if (!known_absent(commit, name)) WritableFile(folder_ / ".no_exist" / commit / name).truncate();
  } catch (const Error& error) {
    // A read-only cache still works. The marker would only have saved a request.
    log::debug("{}", error.what());
  }
}

void RepoCache::link(const std::string& hash, const std::string& commit,
                     const std::string& name) const {
  const fs::path entry = snapshot(commit) / name;
  make_folder(entry.parent_path());
  const fs::path temporary = temporary_beside(entry);
  std::error_code error;
  fs::create_symlink(blob(hash).lexically_relative(entry.parent_path()), temporary, error);
  // Where the file system has no links, the snapshot holds the file itself.
  const fs::path source = error ? blob(hash) : temporary;
  fs::rename(source, entry, error);
  if (error) fail_to_write(entry, error.value());
}

}  // namespace tandem::hub

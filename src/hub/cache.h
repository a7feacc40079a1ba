#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::hub {

// A file that is open for writing, and is created if necessary. Errors name the file.
class WritableFile {
 public:
  explicit WritableFile(std::filesystem::path path);
  ~WritableFile();
  WritableFile(const WritableFile&) = delete;
  WritableFile& operator=(const WritableFile&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }
  void write_at(uint64_t position, std::string_view bytes) const;
  void truncate() const;
  // Flushes the content to disk first, so that after a crash `target` is whole or absent.
  void rename_to(const std::filesystem::path& target) const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

void write_atomically(const std::filesystem::path& path, std::string_view content);

// Holds an exclusive flock on `path`, as Python's filelock does.
class FileLock {
 public:
  // `purpose` is shown if another process makes us wait.
  FileLock(const std::filesystem::path& path, std::string_view purpose);

 private:
  std::optional<WritableFile> file_;
};

// The files below `folder` that can be opened, by their relative paths.
std::vector<std::string> files_below(const std::filesystem::path& folder);

// The sorted names in a folder, without the hidden ones.
std::vector<std::string> entries_in(const std::filesystem::path& folder);

// Returns the "owner/name" of each model repository that has a folder in the cache.
std::vector<std::string> cached_repos();

// One repository's part of the cache, in huggingface_hub's layout:
//
//   blobs/HASH                 a file's content; HASH.incomplete while it arrives
//   snapshots/COMMIT/NAME      a link to a blob
//   refs/REVISION              the commit that a branch or tag last stood for
//   .no_exist/COMMIT/NAME      says that the commit has no such file
//   trees/COMMIT.json          all of a commit's files (we only read this)
//   gguf-headers/COMMIT/NAME   the start of a GGUF file, fetched for its tokenizer (ours alone)
class RepoCache {
 public:
  explicit RepoCache(const std::string& repo);

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const;
  [[nodiscard]] std::filesystem::path gguf_headers(const std::string& commit) const;
  [[nodiscard]] std::filesystem::path blob(const std::string& hash) const;
  [[nodiscard]] std::filesystem::path partial_blob(const std::string& hash) const;
  [[nodiscard]] std::filesystem::path lock(const std::string& hash) const;

  // Returns each cached revision's commit. A snapshot that no branch or tag stands for is its own.
  [[nodiscard]] std::map<std::string, std::string> revisions() const;
  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
  void set_commit(const std::string& revision, const std::string& commit) const;

  [[nodiscard]] bool known_absent(const std::string& commit, std::string_view name) const;
  void mark_absent(const std::string& commit, std::string_view name) const;

  // Makes a blob appear in a snapshot. The caller holds the blob's lock.
  void link(const std::string& hash, const std::string& commit, const std::string& name) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace tandem::hub

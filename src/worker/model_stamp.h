#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace tandem::worker {

// The state of a model's files at one moment. A model is read in stages, hours apart in a pool, and
// this shows that they all read the same files.
class ModelStamp {
 public:
  // Each path is a model's folder, any part of a GGUF file, or some other file.
  explicit ModelStamp(std::vector<std::filesystem::path> paths);
  ModelStamp() = default;

  // Adds a path, in the state that it has now.
  void add(const std::filesystem::path& path);

  // Returns a file that has been written, replaced, added or removed since the stamp was made.
  [[nodiscard]] std::optional<std::filesystem::path> changed_file() const;

  [[nodiscard]] uint64_t bytes() const;
  // Calls `read`, which a truncated file cannot crash. If a file has changed by the time that it
  // ends, this throws an Error that says so, in place of any that `read` threw.
  void guard(const std::function<void()>& read) const;

 private:
  // A file's device, inode, size and time of last change.
  using States = std::map<std::filesystem::path, std::array<int64_t, 5>>;

  [[nodiscard]] States look() const;

  std::vector<std::filesystem::path> paths_;
  States states_;
};

}  // namespace tandem::worker

#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "base/hashing.h"

namespace tandem {

// Manages the folder of page files for one format and numerics, below --cache-dir. It touches only
// files that are named like pages, and any thread may call it.
class PageFolder {
 public:
  struct Listed {
    Digest key;
    int64_t stamp;  // Its modification time, in nanoseconds of Unix time.
    uint64_t bytes;
  };

  // Makes the folder, and discards the pages of other formats and numerics. A folder that cannot be
  // made or written to is an Error.
  PageFolder(const std::filesystem::path& parent, std::string_view numerics);

  // Makes the folder again, if someone has cleared the cache by removing it.
  void make() const;

  [[nodiscard]] std::filesystem::path path_of(const Digest& key) const;
  [[nodiscard]] std::vector<Listed> list() const;
  // Returns false if there is no such file. NOLINTNEXTLINE(modernize-use-nodiscard)
  bool set_stamp(const Digest& key, int64_t stamp) const;
  void remove(const Digest& key) const;

  // Returns the disk space that a file of this size takes.
  static uint64_t footprint(uint64_t file_bytes);

 private:
  std::filesystem::path path_;
};

}  // namespace tandem

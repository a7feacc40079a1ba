#pragma once

#include <cstdint>
#include <string>

#include "hub/cache.h"
#include "hub/remote_repo.h"

namespace tandem::hub {

// What is checked of a file that is already in the cache.
enum class Trust : uint8_t { size, hash };

// Puts `file` into the snapshot of `commit`, fetching only what the cache lacks. The file gets its
// name only once its hash is right, and processes that want the same file take turns.
void download(RemoteRepo& remote, const RepoCache& cache, const std::string& commit,
              const RemoteFile& file, Trust trust);

// Returns how many more bytes of disk download() will take.
uint64_t bytes_to_download(const RepoCache& cache, const std::string& commit,
                           const RemoteFile& file);

}  // namespace tandem::hub

#pragma once

#include <cstdint>
#include <string>

#include "hub/cache.h"
#include "hub/remote_repo.h"

namespace tandem::hub {

// How far a file that is already in the cache is believed.
enum class Trust : uint8_t { size, hash };

// Puts `file` into the snapshot of `commit`, fetching only what the cache lacks. The file gets its
// name only once its hash is right, and processes that want the same file take turns.
void download(RemoteRepo& remote, const RepoCache& cache, const std::string& commit,
              const RemoteFile& file, Trust trust);

// How many more bytes of disk that will take.
uint64_t bytes_to_download(const RepoCache& cache, const std::string& commit,
                           const RemoteFile& file);

}  // namespace tandem::hub

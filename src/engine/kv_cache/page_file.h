#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "base/error.h"
#include "base/hashing.h"

// A page's file holds a header with the format's version, the key and a checksum, and then the
// page's bytes.
namespace tandem::page_file {

inline constexpr uint32_t kVersion = 2;
inline constexpr uint64_t kHeaderBytes = 64;

class DiskFull : public Error {
 public:
  using Error::Error;
};

std::string header(const Digest& key, std::span<const std::byte> page);

// Both throw an Error that names the file. A write that fails leaves no file, and one that a crash
// cuts short leaves a file that read() refuses, so nothing waits for the disk to sync.
void write(const std::filesystem::path& path, const Digest& key, std::span<const std::byte> page);
void read(const std::filesystem::path& path, const Digest& key, std::span<std::byte> page);

}  // namespace tandem::page_file

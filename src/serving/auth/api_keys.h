#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "http/message.h"

namespace tandem::serving {

// The keys that admit a client. With none, everyone is admitted.
class ApiKeys {
 public:
  // A key that is empty, or that no header could carry, is a UsageError that names `source`.
  void add(std::string_view key, std::string_view source);

  // Adds a key for each line that is not blank, and returns the first. A file with none is a
  // UsageError.
  std::string add_file(const std::filesystem::path& file);

  [[nodiscard]] bool empty() const { return digests_.empty(); }
  [[nodiscard]] size_t size() const { return digests_.size(); }

  // Checks "Authorization: Bearer" and "x-api-key". Its timing reveals nothing about our keys.
  [[nodiscard]] bool admit(const http::Request& request) const;
  // Returns who sent an admitted request: its key's digest, or nothing if there are no keys.
  [[nodiscard]] std::string owner(const http::Request& request) const;
  [[nodiscard]] bool contains(std::string_view key) const;

 private:
  using Digest = std::array<uint8_t, 32>;

  static Digest digest_of(std::string_view key);

  std::vector<Digest> digests_;
};

}  // namespace tandem::serving

#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/request_summary.h"

// Prompt keys name a prompt's prefixes. A gateway and a worker both compute them from a request's
// bytes, so a worker can list its cached prefixes for a gateway that has no tokenizer.
namespace tandem::api {

inline constexpr int kKeysVersion = 1;
inline constexpr size_t kKeyBlockBytes = 64;
inline constexpr std::string_view kCachedPrefixesPath = "/tandem/holdings";

// Returns a key for each whole block. A key also covers the blocks before it, the model's name, the
// tools and the salt.
std::vector<uint64_t> prompt_keys(const RequestSummary& request);

std::string keys_to_hex(std::span<const uint64_t> keys);
// A fault is a RequestError.
std::vector<uint64_t> keys_from_hex(std::string_view text);

std::string cached_prefixes_json(std::span<const uint64_t> keys);

}  // namespace tandem::api

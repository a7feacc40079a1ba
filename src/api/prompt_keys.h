#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/request_summary.h"

// Names for the starts of a prompt, which a gateway and a worker both get from a request's bytes.
// So a worker can say what it holds to a gateway that has no tokenizer.
namespace tandem::api {

inline constexpr int kKeysVersion = 1;
inline constexpr size_t kKeyBlockBytes = 64;
inline constexpr std::string_view kCachedPrefixesPath = "/tandem/holdings";

// A key for each whole block, which covers all before it, the model's name, the tools and the salt.
std::vector<uint64_t> prompt_keys(const RequestSummary& request);

std::string keys_to_hex(std::span<const uint64_t> keys);
// A fault is a RequestError.
std::vector<uint64_t> keys_from_hex(std::string_view text);

std::string cached_prefixes_json(std::span<const uint64_t> keys);

}  // namespace tandem::api

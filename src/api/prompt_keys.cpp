#include "api/prompt_keys.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/hashing.h"

namespace tandem::api {
namespace {

constexpr size_t kKeyDigits = 16;

// An image's digits would give more keys than the rest of a prompt, and no more tokens than a page
// of text. So they count as such a page, which their checksum fills.
std::string with_short_images(std::string_view prompt) {
  constexpr std::string_view kStart = ";base64,";
  constexpr size_t kImageBytes = 4096;
  std::string text;
  for (size_t at = 0; (at = prompt.find(kStart)) != std::string_view::npos;) {
    text += prompt.substr(0, at);
    const std::string_view digits = prompt.substr(at, prompt.find('"', at) - at);
    text += fmt::format("{:<{}}", checksum(bytes_of(digits)), std::min(digits.size(), kImageBytes));
    prompt.remove_prefix(at + digits.size());
  }
  return text.append(prompt);
}

}  // namespace

std::vector<uint64_t> prompt_keys(const RequestSummary& request) {
  const std::string text = with_short_images(request.prompt);
  const std::string_view prompt = text;
  std::vector<uint64_t> keys(prompt.size() / kKeyBlockBytes);
  uint64_t chain = checksum(bytes_of(request.model));
  // Templates put the tools before the messages.
  if (!request.tools.empty()) chain = checksum(bytes_of(request.tools), chain);
  for (size_t block = 0; block < keys.size(); ++block) {
    chain = checksum(bytes_of(prompt.substr(block * kKeyBlockBytes, kKeyBlockBytes)), chain);
    keys[block] = chain;
  }
  if (request.cache_salt.empty()) return keys;
  // Any client may list the keys, so they must reveal nothing to one that lacks the salt.
  const Digest salt = sha256({bytes_of(request.cache_salt)});
  for (uint64_t& key : keys) {
    const Digest sealed = sha256({bytes_of(salt), std::as_bytes(std::span(&key, 1))});
    std::memcpy(&key, sealed.data(), sizeof key);
  }
  return keys;
}

std::string keys_to_hex(std::span<const uint64_t> keys) {
  return fmt::format("{:016x}", fmt::join(keys, ""));
}

std::vector<uint64_t> keys_from_hex(std::string_view text) {
  std::vector<uint64_t> keys;
  while (!text.empty()) {
    const std::string_view digits = text.substr(0, kKeyDigits);
    const char* end = std::from_chars(digits.begin(), digits.end(), keys.emplace_back(), 16).ptr;
    if (digits.size() < kKeyDigits || end != digits.end()) {
      fail<RequestError>("A prompt's key is malformed. Write each as 16 hexadecimal digits.");
    }
    text.remove_prefix(kKeyDigits);
  }
  return keys;
}

std::string cached_prefixes_json(std::span<const uint64_t> keys) {
  return fmt::format(R"({{"version":{},"keys":"{}"}})", kKeysVersion, keys_to_hex(keys));
}

}  // namespace tandem::api

#include "serving/auth/api_keys.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <sstream>

#include "base/files.h"
#include "base/hashing.h"

namespace tandem::serving {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 20;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) + 1 - first);
}

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!http::equal_ignoring_case(authorization.substr(0, kScheme.size()), kScheme)) return {};
  return trimmed(authorization.substr(kScheme.size()));
}

}  // namespace

void ApiKeys::add(std::string_view key, std::string_view source) {
  key = trimmed(key);
  if (key.empty()) {
    fail<UsageError>("{} is empty. Give a key, or leave it out to serve without one.", source);
  }
  if (!http::is_visible_ascii(key)) {
    fail<UsageError>("{} is not a key: a key is printable ASCII, with no spaces.", source);
  }
  digests_.push_back(digest_of(key));
}

std::string ApiKeys::add_file(const std::filesystem::path& file) {
  std::string first;
  std::istringstream lines(read_text_file(file, kMaxFileBytes));
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    if (trimmed(line).empty() || trimmed(line).starts_with('#')) continue;
    add(line, fmt::format("line {} of {}", number, file.string()));
    if (first.empty()) first = trimmed(line);
  }
  if (first.empty()) fail<UsageError>("{} holds no key. Put one on each line.", file.string());
  return first;
}

bool ApiKeys::admit(const http::Request& request) const {
  return empty() || contains(bearer_token(request.header("Authorization"))) ||
         contains(request.header("x-api-key"));
}

std::string ApiKeys::owner(const http::Request& request) const {
  if (empty()) return "";
  const std::string_view bearer = bearer_token(request.header("Authorization"));
  return to_hex(digest_of(contains(bearer) ? bearer : request.header("x-api-key")));
}

// Digests have one length, so comparing them hides the keys' lengths too.
ApiKeys::Digest ApiKeys::digest_of(std::string_view key) {
  Digest digest{};
  if (SHA256(reinterpret_cast<const uint8_t*>(key.data()), key.size(), digest.data()) == nullptr) {
    fail("OpenSSL cannot compute SHA-256, which API keys need. Check its configuration.");
  }
  return digest;
}

bool ApiKeys::contains(std::string_view key) const {
  const Digest offered = digest_of(key);
  bool found = false;
  for (const Digest& digest : digests_) {
    found |= CRYPTO_memcmp(digest.data(), offered.data(), offered.size()) == 0;
  }
  return found;
}

}  // namespace tandem::serving

#include "serving/auth/api_keys.h"

#include <openssl/crypto.h>

#include "base/files.h"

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

std::string ApiKeys::Key::account() const {
  return allowance.name.empty() ? to_hex(digest) : "name " + allowance.name;
}

void ApiKeys::add(std::string_view key, std::string_view source) {
  key = trimmed(key);
  if (key.empty()) {
    fail<UsageError>("{} is empty. Give a key, or leave it out to serve without one.", source);
  }
  if (!http::is_visible_ascii(key)) {
    fail<UsageError>("{} is not a key: a key is printable ASCII, with no spaces.", source);
  }
  state_->keys.push_back({sha256({bytes_of(key)}), {}, std::string(source)});
}

std::string ApiKeys::read_file(const std::filesystem::path& file) {
  const std::vector<KeyLine> lines =
      parse_key_file(read_text_file(file, kMaxFileBytes), file.string());
  std::erase_if(state_->keys, [](const Key& key) { return key.is_from_file; });
  for (const KeyLine& line : lines) {
    state_->keys.push_back({sha256({bytes_of(line.key)}), line.allowance,
                            fmt::format("line {} of {}", line.line, file.string()), true});
  }
  state_->file = file;
  return lines.front().key;
}

const ApiKeys::Key* ApiKeys::find(const http::Request& request) const {
  if (empty()) return nullptr;
  const Key* bearer = find(bearer_token(request.header("Authorization")));
  return bearer != nullptr ? bearer : find(request.header("x-api-key"));
}

// Digests have one length, so comparing them hides the keys' lengths too. The file's keys come
// last, so its settings hold for a key that is also given otherwise.
const ApiKeys::Key* ApiKeys::find(std::string_view key) const {
  const Digest offered = sha256({bytes_of(key)});
  const Key* found = nullptr;
  for (const Key& own : all()) {
    if (CRYPTO_memcmp(own.digest.data(), offered.data(), offered.size()) == 0) found = &own;
  }
  return found;
}

}  // namespace tandem::serving

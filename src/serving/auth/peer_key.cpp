#include "serving/auth/peer_key.h"

#include <openssl/rand.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/hashing.h"
#include "base/user_cache.h"

namespace tandem::serving {
namespace {

namespace fs = std::filesystem;

fs::path key_file() { return user_cache_folder() / "peer-key"; }

// The file appears atomically, so if several processes start together, only one creates it.
void try_to_make(const fs::path& file) {
  Digest secret{};
  std::string draft = file.string() + ".XXXXXX";
  if (make_writable_folder(file.parent_path()) || RAND_bytes(secret.data(), sizeof secret) != 1) {
    return;
  }
  const int descriptor = ::mkstemp(draft.data());  // Only its owner may read it.
  if (descriptor < 0) return;
  const std::string key = to_hex(secret);
  std::error_code ignored;
  if (::write(descriptor, key.data(), key.size()) == std::ssize(key)) {
    fs::create_hard_link(draft, file, ignored);
  }
  ::close(descriptor);
  fs::remove(draft, ignored);
}

}  // namespace

std::string local_peer_key() {
  try {
    const fs::path file = key_file();
    if (!is_listed(file)) try_to_make(file);
    std::string key = read_file(file, 1024);
    if (!digest_from_hex(key)) fail("{} is damaged", file.string());
    return key;
  } catch (const Error& error) {
    fail("cannot keep a key for prefill and decode workers ({}). Give one with --peer-key.",
         error.what());
  }
}

}  // namespace tandem::serving

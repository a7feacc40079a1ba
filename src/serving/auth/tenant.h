#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "engine/generator.h"

namespace tandem::serving {

// A tenant is the clients with one API key. They share cached prefixes, draft tokens and published
// prefixes.
class Tenant {
 public:
  // `owner` is the key's digest. It is empty where all clients are one tenant.
  explicit Tenant(std::string owner) : owner_(std::move(owner)) {}

  [[nodiscard]] bool is_everyone() const { return owner_.empty(); }

  // Returns the cache salt to use in place of the client's own. No other tenant can produce it.
  [[nodiscard]] std::string salt(std::string_view cache_salt) const;

  // Returns the number that marks the prefixes which a worker publishes to this tenant. It fits a
  // JSON integer.
  [[nodiscard]] uint64_t publisher() const;

  // Wraps a generator, so that all its requests are this tenant's and have this share.
  [[nodiscard]] std::shared_ptr<Generator> confine(std::shared_ptr<Generator> generator,
                                                   Share share) const;

 private:
  std::string owner_;
};

}  // namespace tandem::serving

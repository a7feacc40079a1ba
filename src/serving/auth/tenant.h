#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "engine/generator.h"

namespace tandem::serving {

// The clients who share cached prefixes, drafts and published prefixes: those with one API key.
class Tenant {
 public:
  // `owner` is the key's digest. It is empty where all clients are one tenant.
  explicit Tenant(std::string owner) : owner_(std::move(owner)) {}

  [[nodiscard]] bool is_everyone() const { return owner_.empty(); }

  // The salt to use in place of the client's own. No other tenant can arrive at it.
  [[nodiscard]] std::string salt(std::string_view cache_salt) const;

  // Marks the prefixes that a worker publishes to this tenant. It fits a JSON integer.
  [[nodiscard]] uint64_t publisher() const;

  // A generator whose requests are all this tenant's.
  [[nodiscard]] std::shared_ptr<Generator> confine(std::shared_ptr<Generator> generator) const;

 private:
  std::string owner_;
};

}  // namespace tandem::serving

#pragma once

#include <chrono>

#include "history/database.h"

namespace tandem::history {

// The limits of a SQLite history. If none is set, these functions do nothing.
//
// Only responses are ever deleted, and only those that no stored response continues and that are
// not under way. So a conversation stays whole, and so does a chain for as long as its end is kept.
struct Retention {
  std::optional<uint64_t> bytes_per_owner;
  std::optional<std::chrono::seconds> response_lifetime;

  // Adds the indexes and the table of sizes, if the file lacks them.
  void prepare(Connection& sql) const;

  // Deletes the responses that are too old. It takes the write lock only if there are any.
  void expire(Connection& sql) const;

  [[nodiscard]] uint64_t bytes_used(Connection& sql, const std::string& owner) const;

  // Runs in the transaction that made `changes`, before which their owner had `bytes_before`. It
  // evicts that owner's oldest responses until the rest fit, or else throws a RequestError.
  void evict(Connection& sql, std::span<const Change> changes, uint64_t bytes_before) const;
};

}  // namespace tandem::history

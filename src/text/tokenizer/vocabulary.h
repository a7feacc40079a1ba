#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace tandem {

inline constexpr int64_t kMaxTokens = 1 << 22;

// Checks an id from a file. An id outside [0, kMaxTokens) is an Error.
TokenId checked_token_id(int64_t id);

// Maps ids to token texts, and texts to ids. Filling it delays a model's first token, so it
// allocates a few flat arrays instead of a node for each token.
class Vocabulary {
 public:
  Vocabulary() : Vocabulary(0) {}
  explicit Vocabulary(size_t capacity);

  // Call this at most `capacity` times. If a text is added twice, the later id wins.
  void add(TokenId id, std::string_view text);

  // Word models never yield a control token, whatever a text spells.
  void mark_control(TokenId id);
  [[nodiscard]] bool is_control(TokenId id) const { return entries_[id].control; }

  [[nodiscard]] size_t size() const { return entries_.size(); }
  [[nodiscard]] std::string_view text(TokenId id) const;  // Empty for an unknown id.
  [[nodiscard]] std::optional<TokenId> find(std::string_view text) const;
  [[nodiscard]] std::optional<TokenId> find_ordinary(std::string_view text) const;

 private:
  struct Entry {
    uint32_t offset = 0;
    uint32_t size = 0;
    bool control = false;
  };
  [[nodiscard]] size_t slot_of(std::string_view text) const;

  std::string texts_;
  std::vector<Entry> entries_;
  std::vector<TokenId> slots_;  // Open addressing, at most half full; -1 is free.
};

}  // namespace tandem

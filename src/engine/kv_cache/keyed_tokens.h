#pragma once

#include <span>
#include <vector>

#include "engine/kv_cache/page_pool.h"

namespace tandem {

// What a whole page is known by: in the pool by `before` and `tokens`, and elsewhere by `key`.
struct PageName {
  Digest before;
  std::span<const TokenId> tokens;
  Digest key;
};

// Tokens, with the names of their pages. Only those with the same `root` share any.
class KeyedTokens {
 public:
  KeyedTokens(const Digest& root, std::vector<TokenId> tokens);

  void append(TokenId token);

  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] int length() const { return static_cast<int>(tokens_.size()); }

  // Names the root and the tokens of the first `pages` pages.
  [[nodiscard]] const Digest& key(int pages) const { return keys_[pages]; }
  [[nodiscard]] std::span<const TokenId> page_tokens(int index) const;

  // Of a whole page, valid until the next append(). Lanes count from 1.
  [[nodiscard]] PageName name(int index, int group = 0) const;

  // Calls visit(index, lane) for each page in `lanes` that it takes to go on after `pages` whole
  // ones, until that returns false.
  static bool all_group_pages(std::span<const CacheGroup> groups, int pages, const auto& visit) {
    for (int group = 1; group <= std::ssize(groups); ++group) {
      for (int index = groups[group - 1].first_needed(pages * kPagePositions); index < pages;
           ++index) {
        if (!visit(index, group)) return false;
      }
    }
    return true;
  }

  // The names of its first `pages` pages from `first` on, and then of those in the lanes.
  [[nodiscard]] std::vector<PageName> names(std::span<const CacheGroup> groups, int first,
                                            int pages) const;

 private:
  void extend_keys();

  std::vector<TokenId> tokens_;
  std::vector<Digest> keys_;
};

inline std::optional<PageId> find_whole(const PagePool& pool, const PageName& name) {
  const PagePool::Match match = pool.find(name.before, name.tokens);
  return match.tokens == kPagePositions ? std::optional(match.page) : std::nullopt;
}

}  // namespace tandem

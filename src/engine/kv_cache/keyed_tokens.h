#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/images/placed_images.h"
#include "engine/kv_cache/page_pool.h"

namespace tandem {

// Identifies a full page: by `before` and `tokens` in the pool, and by `key` everywhere else.
struct PageName {
  Digest before;
  std::span<const TokenId> tokens;
  Digest key;
};

// Holds tokens and the keys of their pages. Only texts with the same `root` share any keys.
class KeyedTokens {
 public:
  KeyedTokens(const Digest& root, std::vector<TokenId> tokens, const PlacedImages& images = {});

  void append(TokenId token);

  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] int length() const { return static_cast<int>(tokens_.size()); }

  // Returns a hash of the root, and of the tokens and images of the first `pages` pages.
  [[nodiscard]] const Digest& key(int pages) const { return keys_[pages]; }
  // Returns what a page's label has before its tokens: key(index), and the images that begin in it.
  [[nodiscard]] Digest before(int index) const;
  [[nodiscard]] std::span<const TokenId> page_tokens(int index) const;

  // Returns a full page's name, which is valid until the next append(). Cache groups count from 1.
  [[nodiscard]] PageName name(int index, int group = 0) const;

  // Calls visit(index, group) for each page in `groups` that is needed to resume after `pages` full
  // pages. Stops, and returns false, when `visit` does.
  static bool all_group_pages(std::span<const CacheGroup> groups, int pages, const auto& visit) {
    for (int group = 1; group <= std::ssize(groups); ++group) {
      for (int index = groups[group - 1].first_needed(pages * kPagePositions); index < pages;
           ++index) {
        if (!visit(index, group)) return false;
      }
    }
    return true;
  }

  // Returns the names of the pages in [first, pages), and then of the cache groups' pages that are
  // needed to resume there.
  [[nodiscard]] std::vector<PageName> names(std::span<const CacheGroup> groups, int first,
                                            int pages) const;

 private:
  void extend_keys();

  std::vector<TokenId> tokens_;
  std::vector<Digest> keys_;
  std::map<int, Digest> images_;  // This is indexed by page.
};

inline std::optional<PageId> find_whole(const PagePool& pool, const PageName& name) {
  const PagePool::Match match = pool.find(name.before, name.tokens);
  return match.tokens == kPagePositions ? std::optional(match.page) : std::nullopt;
}

}  // namespace tandem

#pragma once

#include <span>
#include <vector>

#include "engine/page_pool.h"

namespace tandem {

// A sequence's tokens, and the state of as many of them as have been computed. Everything computed
// is labelled in the pool at once, for other sequences to find. Making one does not touch the pool.
class SequenceState {
 public:
  // Only sequences with the same `root` share state.
  SequenceState(PagePool& pool, const Digest& root, std::vector<TokenId> tokens);
  ~SequenceState() { release(); }
  SequenceState(const SequenceState&) = delete;
  SequenceState& operator=(const SequenceState&) = delete;

  void append(TokenId token);

  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] int length() const { return static_cast<int>(tokens_.size()); }
  [[nodiscard]] int computed() const { return computed_; }
  [[nodiscard]] int pending() const { return length() - computed_; }
  [[nodiscard]] int full_pages() const { return computed_ / kPagePositions; }
  [[nodiscard]] std::span<const PageId> pages() const { return pages_; }

  // Names the root and the tokens of the first `pages` pages, computed or not.
  [[nodiscard]] const Digest& key(int pages) const { return keys_[pages]; }
  [[nodiscard]] std::span<const TokenId> page_tokens(int index) const;

  // Advance over what the pool holds, up to position `limit`: the first by sharing whole pages, and
  // the second, within the page after those, by a copy.
  void share_pages(int limit);
  void copy_partial_page(int limit);

  // A step: takes pages for `count` more tokens (false, with nothing changed, if they run out),
  // adds them to a batch with the last `outputs` results wanted, and counts them once it has run.
  [[nodiscard]] bool reserve(int count);
  void add_to(Batch& batch, int count, int outputs) const;
  void commit(int count);
  // Gives back the pages that were reserved and not filled.
  void release_unused();

  // Tags each computed whole page among the first `tokens` with the key at its end. `keys` are
  // spread evenly over those tokens.
  void tag_pages(int tokens, std::span<const uint64_t> keys) const;

  // Gives every page back, so that nothing is computed. The last page will be evicted first.
  void release();

 private:
  void extend_keys();
  void share(int index, PageId page);

  PagePool* pool_;
  std::vector<TokenId> tokens_;
  std::vector<Digest> keys_;
  std::vector<PageId> pages_;
  int computed_ = 0;
};

}  // namespace tandem

#pragma once

#include <span>
#include <vector>

#include "engine/kv_cache/cache_group_state.h"

namespace tandem {

// Holds a sequence's tokens, and the KV pages of those that have been computed. Computed pages are
// labelled at once, so that other sequences find them. The constructor does not touch the pool.
//
// A model with cache groups can resume only at the end of a page, and only if the groups' pages for
// that position are cached too.
class SequenceState : public KeyedTokens {
 public:
  SequenceState(PagePool& pool, const Digest& root, std::vector<TokenId> tokens,
                PlacedImages placed = {});
  ~SequenceState() { release(); }
  SequenceState(const SequenceState&) = delete;
  SequenceState& operator=(const SequenceState&) = delete;

  PlacedImages images;

  [[nodiscard]] int computed() const { return computed_; }
  [[nodiscard]] int pending() const { return length() - computed_; }
  [[nodiscard]] int full_pages() const { return computed_ / kPagePositions; }
  [[nodiscard]] std::span<const PageId> pages() const { return pages_; }
  [[nodiscard]] const CacheGroupState& groups() const { return groups_; }
  // Returns the most pages that it holds until its last token is computed.
  [[nodiscard]] int64_t pages_wanted() const;

  // These skip tokens that are in the prefix cache, up to position `limit`. share_pages() shares
  // full pages, and copy_partial_page() copies the matching start of the next page.
  void share_pages(int limit);
  void copy_partial_page(int limit);

  // Notes that others share its first `pages` pages, or that a sequence waits for them.
  void note_common_pages(int pages, int resumable_pages);
  void want_snapshot(int pages) { groups_.want_snapshot(pages); }

  // A step calls these in order. reserve() takes pages for `count` more tokens, or returns false
  // and changes nothing. add_to() adds the tokens to a batch, and asks for the last `outputs`
  // results. commit() counts them as computed.
  [[nodiscard]] bool reserve(int count);
  void add_to(Batch& batch, int count, int outputs) const;
  void commit(int count);
  // Takes only spare pages, so call it after all of a step's sequences have called reserve().
  void reserve_snapshots(int count) { groups_.reserve_snapshots(computed_, computed_ + count); }
  // Returns the cache groups' pages for a step that is sure to commit only the next `sure` tokens.
  [[nodiscard]] CacheGroupPages group_pages(int sure) const {
    return groups_.view(computed_ + sure);
  }
  // Gives back the pages that were reserved and not filled.
  void release_unused();

  // Tags each computed whole page among the first `tokens` with the key at its end. `keys` are
  // spread evenly over those tokens.
  void tag_pages(int tokens, std::span<const uint64_t> keys, uint64_t publisher) const;

  // Releases every page, so that no token counts as computed. The last page is evicted first.
  void release();

 private:
  void share(int index, PageId page);
  [[nodiscard]] int resumable(std::span<const PageId> found) const;

  PagePool* pool_;
  std::vector<PageId> pages_;
  CacheGroupState groups_;
  int computed_ = 0;
};

}  // namespace tandem

#pragma once

#include <span>
#include <vector>

#include "engine/kv_cache/cache_group_state.h"

namespace tandem {

// A sequence's tokens, and the state of as many of them as have been computed. Everything computed
// is labelled in the pool at once, for other sequences to find. Making one does not touch the pool.
//
// A model with lanes can go on only from the end of a page, and only if its lanes' pages for that
// place are there too.
class SequenceState : public KeyedTokens {
 public:
  SequenceState(PagePool& pool, const Digest& root, std::vector<TokenId> tokens);
  ~SequenceState() { release(); }
  SequenceState(const SequenceState&) = delete;
  SequenceState& operator=(const SequenceState&) = delete;

  [[nodiscard]] int computed() const { return computed_; }
  [[nodiscard]] int pending() const { return length() - computed_; }
  [[nodiscard]] int full_pages() const { return computed_ / kPagePositions; }
  [[nodiscard]] std::span<const PageId> pages() const { return pages_; }
  [[nodiscard]] const CacheGroupState& groups() const { return groups_; }
  // The most that it holds on the way to its last token.
  [[nodiscard]] int64_t pages_wanted() const;

  // Advance over what the pool holds, up to position `limit`: the first by sharing whole pages, and
  // the second, within the page after those, by a copy.
  void share_pages(int limit);
  void copy_partial_page(int limit);

  // Tells it that others have its first `pages` pages too, or that one waits for them.
  void note_common_pages(int pages, int resumable_pages);
  void want_snapshot(int pages) { groups_.want_snapshot(pages); }

  // A step: takes pages for `count` more tokens (false, with nothing changed, if they run out),
  // adds them to a batch with the last `outputs` results wanted, and counts them once it has run.
  [[nodiscard]] bool reserve(int count);
  void add_to(Batch& batch, int count, int outputs) const;
  void commit(int count);
  // After all of a step's sequences have reserved, since it takes only what is left.
  void reserve_snapshots(int count) { groups_.reserve_snapshots(computed_, computed_ + count); }
  // For a step in which only the next `sure` tokens are certain to be committed.
  [[nodiscard]] CacheGroupPages group_pages(int sure) const {
    return groups_.view(computed_ + sure);
  }
  // Gives back the pages that were reserved and not filled.
  void release_unused();

  // Tags each computed whole page among the first `tokens` with the key at its end. `keys` are
  // spread evenly over those tokens.
  void tag_pages(int tokens, std::span<const uint64_t> keys, uint64_t publisher) const;

  // Gives every page back, so that nothing is computed. The last page will be evicted first.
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

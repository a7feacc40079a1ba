#pragma once

#include <set>
#include <vector>

#include "engine/kv_cache/keyed_tokens.h"

namespace tandem {

// Returns the most pages that a sequence of `length` tokens holds at once, in steps of up to `step`
// tokens.
int64_t pages_to_run(std::span<const CacheGroup> groups, int length, int step);

// Returns how many pages of snapshots one request leaves in the prefix cache.
int64_t pages_for_snapshots(std::span<const CacheGroup> groups);

// Holds one sequence's pages in its model's cache groups. Positions are counts of computed tokens.
//
// A sliding window's pages go to the prefix cache as the window moves past them. A recurrent state
// cannot be rewound, so the cache gets snapshots of it, each at the end of a page. A request keeps
// up to four:
// - one where it diverges from a prefix that other requests share;
// - one a page or two before its prompt ends, since a template may render the rest differently in
//   the next turn;
// - its latest two, so that a next turn that repeats the answer can resume from one of them.
class CacheGroupState {
 public:
  CacheGroupState(PagePool& pool, const KeyedTokens& text);

  [[nodiscard]] bool empty() const { return groups_.empty(); }

  // Returns how many more pages resume() would hold, or nothing if any of them is not cached.
  [[nodiscard]] std::optional<int> cost_of_resuming(int pages) const;
  void resume(int pages);

  [[nodiscard]] int lacking(int end) const;
  void reserve(int end);
  // Takes pages for the snapshots that are due between `computed` and `end`, if any are available.
  void reserve_snapshots(int computed, int end);
  void commit(int computed, int end);
  void release_unused(int computed);
  void release();

  // A snapshot is identified by the number of pages before it.
  void mark_branch(int pages);
  void want_snapshot(int pages) { marks_.insert(pages); }
  // Returns the snapshots that this sequence took or resumed from, and that the pool still has.
  [[nodiscard]] std::vector<int> snapshots() const;

  [[nodiscard]] CacheGroupPages view(int sure_end) const;
  void list_holds(std::vector<PageId>& holds) const;

 private:
  static constexpr PageId kNone = -1;

  [[nodiscard]] int count() const { return static_cast<int>(groups_.size()); }
  [[nodiscard]] int rows() const { return empty() ? 0 : static_cast<int>(table_.size()) / count(); }
  PageId& cell(int index, int group) { return table_[int64_t{index} * count() + group - 1]; }
  void for_groups(CacheGroup::Kind kind, const auto& visit) const;
  [[nodiscard]] bool has_snapshot(int pages) const;
  [[nodiscard]] PageId acquire(int group);
  void drop(PageId& page);
  void reserve_working();
  void keep_latest(int pages);

  PagePool* pool_;
  const KeyedTokens* text_;
  std::span<const CacheGroup> groups_;
  int state_groups_ = 0;
  int window_groups_ = 0;
  std::vector<PageId> table_;    // [page index][group]
  std::vector<PageId> working_;  // [group], or empty.
  std::set<int> marks_;
  bool has_branch_ = false;
  int resumed_from_ = 0;
  std::vector<int> latest_;
};

}  // namespace tandem

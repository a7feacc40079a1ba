#pragma once

#include <set>
#include <vector>

#include "engine/kv_cache/keyed_tokens.h"

namespace tandem {

// The most pages that a sequence of `length` tokens holds at once, in steps of up to `step` tokens.
int64_t pages_to_run(std::span<const CacheGroup> groups, int length, int step);

// The pages of the snapshots that one request leaves behind.
int64_t pages_for_snapshots(std::span<const CacheGroup> groups);

// One sequence's pages in the lanes of its model. Positions here are counts of computed tokens.
//
// A window's pages go to the prefix cache as it leaves them. A recurrent state cannot be wound
// back, so the cache gets snapshots of it, each at the end of a page. A request keeps up to four:
//   - one where it parts from a prefix that others have too;
//   - one a page or two before its prompt ends, since a template may render the rest otherwise in
//     the next turn;
//   - its latest two, of which the next turn goes on from one if it repeats the answer.
class CacheGroupState {
 public:
  CacheGroupState(PagePool& pool, const KeyedTokens& text);

  [[nodiscard]] bool empty() const { return groups_.empty(); }

  // How many more pages would be held after resume(), or nothing if the pool lacks any.
  [[nodiscard]] std::optional<int> cost_of_resuming(int pages) const;
  void resume(int pages);

  [[nodiscard]] int lacking(int end) const;
  void reserve(int end);
  // Takes pages for the snapshots that are due in that step, if there are any to spare.
  void reserve_snapshots(int computed, int end);
  void commit(int computed, int end);
  void release_unused(int computed);
  void release();

  // Snapshots are named by the number of pages before them.
  void mark_branch(int pages);
  void want_snapshot(int pages) { marks_.insert(pages); }
  // Those that it has taken or used, and that the pool still has.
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
  std::vector<PageId> table_;    // [page index][lane]
  std::vector<PageId> working_;  // [lane], or empty.
  std::set<int> marks_;
  bool has_branch_ = false;
  int resumed_from_ = 0;
  std::vector<int> latest_;
};

}  // namespace tandem

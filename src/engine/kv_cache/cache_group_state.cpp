#include "engine/kv_cache/cache_group_state.h"

#include <algorithm>
#include <utility>

namespace tandem {
namespace {

constexpr size_t kLatestSnapshots = 2;
constexpr int kKeptSnapshots = kLatestSnapshots + 2;

}  // namespace

int64_t pages_to_run(std::span<const CacheGroup> groups, int length, int step) {
  int64_t pages = pages_for(length);
  for (const CacheGroup& group : groups) {
    if (group.kind == CacheGroup::Kind::window) {
      pages += std::min(pages_for(length), pages_for(group.window + step) + 1);
    } else {
      // A state needs a second page for a snapshot that is being taken or restored.
      pages += group.kind == CacheGroup::Kind::state ? 2 : 1;
    }
  }
  return pages;
}

int64_t pages_for_snapshots(std::span<const CacheGroup> groups) {
  return kKeptSnapshots * std::ranges::count(groups, CacheGroup::Kind::state, &CacheGroup::kind);
}

CacheGroupState::CacheGroupState(PagePool& pool, const KeyedTokens& text)
    : pool_(&pool),
      text_(&text),
      groups_(pool.groups()),
      state_groups_(static_cast<int>(
          std::ranges::count(groups_, CacheGroup::Kind::state, &CacheGroup::kind))),
      window_groups_(static_cast<int>(
          std::ranges::count(groups_, CacheGroup::Kind::window, &CacheGroup::kind))) {
  if (state_groups_ > 0) marks_.insert(text.length() / kPagePositions - 1);
}

void CacheGroupState::for_groups(CacheGroup::Kind kind, const auto& visit) const {
  for (int group = 1; group <= count(); ++group) {
    if (groups_[group - 1].kind == kind) visit(group);
  }
}

// Zeroes the page's unused end. Pages are saved and sent whole, so no earlier holder's data may
// stay in one.
PageId CacheGroupState::acquire(int group) {
  const PageId page = *pool_->acquire();
  try {
    pool_->bytes(page).from(groups_[group - 1].used_bytes).fill({});
  } catch (...) {
    pool_->release(page);
    throw;
  }
  return page;
}

void CacheGroupState::drop(PageId& page) {
  if (page != kNone) pool_->release(std::exchange(page, kNone));
}

void CacheGroupState::reserve_working() {
  if (!working_.empty()) return;
  for (const CacheGroup& group : groups_) {
    working_.push_back(group.kind == CacheGroup::Kind::window ? kNone : *pool_->acquire());
  }
}

std::optional<int> CacheGroupState::cost_of_resuming(int pages) const {
  int cost = lacking(0);
  const bool is_whole = KeyedTokens::all_group_pages(groups_, pages, [&](int index, int group) {
    const std::optional<PageId> page = find_whole(*pool_, text_->name(index, group));
    cost += page && pool_->holders(*page) == 0 ? 1 : 0;
    return page.has_value();
  });
  return is_whole ? std::optional(cost) : std::nullopt;
}

void CacheGroupState::resume(int pages) {
  std::vector<PageId> old = std::exchange(table_, std::vector(int64_t{pages} * count(), kNone));
  KeyedTokens::all_group_pages(groups_, pages, [&](int index, int group) {
    cell(index, group) = *find_whole(*pool_, text_->name(index, group));
    pool_->hold(cell(index, group));
    return true;
  });
  for (PageId& page : old) drop(page);
  reserve_working();
  for_groups(CacheGroup::Kind::state, [&](int group) {
    pool_->bytes(working_[group - 1]).write(pool_->bytes(cell(pages - 1, group)));
    drop(cell(pages - 1, group));
  });
  resumed_from_ = pages;
}

int CacheGroupState::lacking(int end) const {
  const int new_rows = pages_for(end) - rows();
  return (working_.empty() ? count() - window_groups_ : 0) + std::max(0, new_rows) * window_groups_;
}

void CacheGroupState::reserve(int end) {
  if (empty()) return;
  reserve_working();
  for (int index = rows(); index < pages_for(end); ++index) {
    table_.resize(table_.size() + count(), kNone);
    for_groups(CacheGroup::Kind::window, [&](int group) { cell(index, group) = acquire(group); });
  }
}

bool CacheGroupState::has_snapshot(int pages) const {
  bool whole = state_groups_ > 0 && pages > 0 && pages <= text_->length() / kPagePositions;
  for_groups(CacheGroup::Kind::state, [&](int group) {
    whole = whole && find_whole(*pool_, text_->name(pages - 1, group)).has_value();
  });
  return whole;
}

void CacheGroupState::reserve_snapshots(int computed, int end) {
  if (state_groups_ == 0) return;
  const int last = end / kPagePositions;
  for (int pages = last; pages > computed / kPagePositions; --pages) {
    if ((pages < last && !marks_.contains(pages)) || has_snapshot(pages)) continue;
    if (pool_->available_pages() < state_groups_) return;
    for_groups(CacheGroup::Kind::state,
               [&](int group) { cell(pages - 1, group) = acquire(group); });
  }
}

void CacheGroupState::keep_latest(int pages) {
  if (marks_.contains(pages) || std::ranges::count(latest_, pages) > 0) return;
  latest_.push_back(pages);
  if (latest_.size() <= kLatestSnapshots) return;
  const int stale = latest_.front();
  latest_.erase(latest_.begin());
  for_groups(CacheGroup::Kind::state, [&](int group) {
    if (const auto page = find_whole(*pool_, text_->name(stale - 1, group))) pool_->discard(*page);
  });
}

void CacheGroupState::commit(int computed, int end) {
  if (empty()) return;
  for (int index = computed / kPagePositions; index < end / kPagePositions; ++index) {
    bool took_snapshot = false;
    for (int group = 1; group <= count(); ++group) {
      if (cell(index, group) == kNone) continue;
      const PageName name = text_->name(index, group);
      pool_->label(cell(index, group), name.before, name.tokens);
      if (groups_[group - 1].kind != CacheGroup::Kind::state) continue;
      drop(cell(index, group));
      took_snapshot = true;
    }
    if (took_snapshot) keep_latest(index + 1);
  }
  for_groups(CacheGroup::Kind::window, [&](int group) {
    const CacheGroup& window = groups_[group - 1];
    for (int index = window.first_needed(computed); index < window.first_needed(end); ++index) {
      drop(cell(index, group));
    }
  });
}

void CacheGroupState::release_unused(int computed) {
  for (; std::ssize(table_) > int64_t{pages_for(computed)} * count(); table_.pop_back()) {
    drop(table_.back());
  }
  // Drop the snapshot reserved for the end of this page: the draft tokens that would have reached
  // it were rejected.
  if (computed % kPagePositions == 0) return;
  for_groups(CacheGroup::Kind::state,
             [&](int group) { drop(cell(computed / kPagePositions, group)); });
}

void CacheGroupState::release() {
  if (working_.empty()) return;  // A sequence that never ran may be destroyed on any thread.
  release_unused(0);
  for (PageId& page : working_) drop(page);
  working_.clear();
  // Mark the snapshots as just used, like the pages before them.
  for (const int pages : snapshots()) {
    for_groups(CacheGroup::Kind::state, [&](int group) {
      const PageId page = *find_whole(*pool_, text_->name(pages - 1, group));
      pool_->hold(page);
      pool_->release(page);
    });
  }
}

void CacheGroupState::mark_branch(int pages) {
  if (!std::exchange(has_branch_, true)) marks_.insert(pages);
}

std::vector<int> CacheGroupState::snapshots() const {
  std::set<int> all = marks_;
  all.insert(latest_.begin(), latest_.end());
  all.insert(resumed_from_);
  std::erase_if(all, [&](int pages) { return !has_snapshot(pages); });
  return {all.begin(), all.end()};
}

CacheGroupPages CacheGroupState::view(int sure_end) const {
  return {count(), table_.data(), working_.data(), sure_end};
}

void CacheGroupState::list_holds(std::vector<PageId>& holds) const {
  for (const std::vector<PageId>* pages : {&table_, &working_}) {
    std::ranges::copy_if(*pages, std::back_inserter(holds),
                         [](PageId page) { return page != kNone; });
  }
}

}  // namespace tandem

#include "engine/lane_state.h"

#include <algorithm>
#include <utility>

namespace tandem {
namespace {

constexpr size_t kLatestSnapshots = 2;
constexpr int kKeptSnapshots = kLatestSnapshots + 2;

}  // namespace

int64_t pages_to_run(std::span<const Lane> lanes, int length, int step) {
  int64_t pages = pages_for(length);
  for (const Lane& lane : lanes) {
    if (lane.kind == Lane::Kind::window) {
      pages += std::min(pages_for(length), pages_for(lane.window + step) + 1);
    } else {
      pages += lane.kind == Lane::Kind::state ? 2 : 1;  // With a snapshot on its way in or out.
    }
  }
  return pages;
}

int64_t pages_for_snapshots(std::span<const Lane> lanes) {
  return kKeptSnapshots * std::ranges::count(lanes, Lane::Kind::state, &Lane::kind);
}

LaneState::LaneState(PagePool& pool, const KeyedTokens& text)
    : pool_(&pool),
      text_(&text),
      lanes_(pool.lanes()),
      state_lanes_(static_cast<int>(std::ranges::count(lanes_, Lane::Kind::state, &Lane::kind))),
      window_lanes_(static_cast<int>(std::ranges::count(lanes_, Lane::Kind::window, &Lane::kind))) {
  if (state_lanes_ > 0) marks_.insert(text.length() / kPagePositions - 1);
}

void LaneState::for_lanes(Lane::Kind kind, const auto& visit) const {
  for (int lane = 1; lane <= count(); ++lane) {
    if (lanes_[lane - 1].kind == kind) visit(lane);
  }
}

// Such a page is saved and sent whole, so nothing of an earlier holder's may stay in it.
PageId LaneState::acquire(int lane) {
  const PageId page = *pool_->acquire();
  try {
    pool_->bytes(page).from(lanes_[lane - 1].used_bytes).fill({});
  } catch (...) {
    pool_->release(page);
    throw;
  }
  return page;
}

void LaneState::drop(PageId& page) {
  if (page != kNone) pool_->release(std::exchange(page, kNone));
}

void LaneState::reserve_working() {
  if (!working_.empty()) return;
  for (const Lane& lane : lanes_) {
    working_.push_back(lane.kind == Lane::Kind::window ? kNone : *pool_->acquire());
  }
}

std::optional<int> LaneState::cost_of_resuming(int pages) const {
  int cost = lacking(0);
  const bool is_whole = KeyedTokens::all_lane_pages(lanes_, pages, [&](int index, int lane) {
    const std::optional<PageId> page = find_whole(*pool_, text_->name(index, lane));
    cost += page && pool_->holders(*page) == 0 ? 1 : 0;
    return page.has_value();
  });
  return is_whole ? std::optional(cost) : std::nullopt;
}

void LaneState::resume(int pages) {
  std::vector<PageId> old = std::exchange(table_, std::vector(int64_t{pages} * count(), kNone));
  KeyedTokens::all_lane_pages(lanes_, pages, [&](int index, int lane) {
    cell(index, lane) = *find_whole(*pool_, text_->name(index, lane));
    pool_->hold(cell(index, lane));
    return true;
  });
  for (PageId& page : old) drop(page);
  reserve_working();
  for_lanes(Lane::Kind::state, [&](int lane) {
    pool_->bytes(working_[lane - 1]).write(pool_->bytes(cell(pages - 1, lane)));
    drop(cell(pages - 1, lane));
  });
  resumed_from_ = pages;
}

int LaneState::lacking(int end) const {
  const int new_rows = pages_for(end) - rows();
  return (working_.empty() ? count() - window_lanes_ : 0) + std::max(0, new_rows) * window_lanes_;
}

void LaneState::reserve(int end) {
  if (empty()) return;
  reserve_working();
  for (int index = rows(); index < pages_for(end); ++index) {
    table_.resize(table_.size() + count(), kNone);
    for_lanes(Lane::Kind::window, [&](int lane) { cell(index, lane) = acquire(lane); });
  }
}

bool LaneState::has_snapshot(int pages) const {
  bool whole = state_lanes_ > 0 && pages > 0 && pages <= text_->length() / kPagePositions;
  for_lanes(Lane::Kind::state, [&](int lane) {
    whole = whole && find_whole(*pool_, text_->name(pages - 1, lane)).has_value();
  });
  return whole;
}

void LaneState::reserve_snapshots(int computed, int end) {
  if (state_lanes_ == 0) return;
  const int last = end / kPagePositions;
  for (int pages = last; pages > computed / kPagePositions; --pages) {
    if ((pages < last && !marks_.contains(pages)) || has_snapshot(pages)) continue;
    if (pool_->available_pages() < state_lanes_) return;
    for_lanes(Lane::Kind::state, [&](int lane) { cell(pages - 1, lane) = acquire(lane); });
  }
}

void LaneState::keep_latest(int pages) {
  if (marks_.contains(pages) || std::ranges::count(latest_, pages) > 0) return;
  latest_.push_back(pages);
  if (latest_.size() <= kLatestSnapshots) return;
  const int stale = latest_.front();
  latest_.erase(latest_.begin());
  for_lanes(Lane::Kind::state, [&](int lane) {
    if (const auto page = find_whole(*pool_, text_->name(stale - 1, lane))) pool_->discard(*page);
  });
}

void LaneState::commit(int computed, int end) {
  if (empty()) return;
  for (int index = computed / kPagePositions; index < end / kPagePositions; ++index) {
    bool took_snapshot = false;
    for (int lane = 1; lane <= count(); ++lane) {
      if (cell(index, lane) == kNone) continue;
      const PageName name = text_->name(index, lane);
      pool_->label(cell(index, lane), name.before, name.tokens);
      if (lanes_[lane - 1].kind != Lane::Kind::state) continue;
      drop(cell(index, lane));
      took_snapshot = true;
    }
    if (took_snapshot) keep_latest(index + 1);
  }
  for_lanes(Lane::Kind::window, [&](int lane) {
    const Lane& window = lanes_[lane - 1];
    for (int index = window.first_needed(computed); index < window.first_needed(end); ++index) {
      drop(cell(index, lane));
    }
  });
}

void LaneState::release_unused(int computed) {
  for (; std::ssize(table_) > int64_t{pages_for(computed)} * count(); table_.pop_back()) {
    drop(table_.back());
  }
  // A guess that would have ended this page was wrong.
  if (computed % kPagePositions == 0) return;
  for_lanes(Lane::Kind::state, [&](int lane) { drop(cell(computed / kPagePositions, lane)); });
}

void LaneState::release() {
  if (working_.empty()) return;  // One that never ran may end on any thread.
  release_unused(0);
  for (PageId& page : working_) drop(page);
  working_.clear();
  // Like the pages before them, they count as used just now.
  for (const int pages : snapshots()) {
    for_lanes(Lane::Kind::state, [&](int lane) {
      const PageId page = *find_whole(*pool_, text_->name(pages - 1, lane));
      pool_->hold(page);
      pool_->release(page);
    });
  }
}

void LaneState::mark_branch(int pages) {
  if (!std::exchange(has_branch_, true)) marks_.insert(pages);
}

std::vector<int> LaneState::snapshots() const {
  std::set<int> all = marks_;
  all.insert(latest_.begin(), latest_.end());
  all.insert(resumed_from_);
  std::erase_if(all, [&](int pages) { return !has_snapshot(pages); });
  return {all.begin(), all.end()};
}

LanePages LaneState::view(int sure_end) const {
  return {count(), table_.data(), working_.data(), sure_end};
}

void LaneState::list_holds(std::vector<PageId>& holds) const {
  for (const std::vector<PageId>* pages : {&table_, &working_}) {
    std::ranges::copy_if(*pages, std::back_inserter(holds),
                         [](PageId page) { return page != kNone; });
  }
}

}  // namespace tandem

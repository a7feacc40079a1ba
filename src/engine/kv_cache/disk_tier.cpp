#include "engine/kv_cache/disk_tier.h"

#include <utility>

namespace tandem {
namespace {

// Reads are limited, so that one long prefix does not keep the disk from all the others.
constexpr size_t kPagesPerRead = 64;
constexpr size_t kMostOwed = 1 << 16;

}  // namespace

bool DiskTier::add_arrival(const PageName& name, Restore& restore) {
  const std::optional<PageId> page = pool_->acquire();
  if (!page) return false;
  restore.read->pages.emplace_back(name.key, pool_->bytes(*page));
  restore.arrivals.push_back({*page, name.before, {name.tokens.begin(), name.tokens.end()}});
  return true;
}

void DiskTier::plan_pages(const SequenceState& state, int limit, Restore& restore) {
  const int end = std::min(state.length() / kPagePositions, pages_for(limit));
  for (int index = state.full_pages(); index < end && restore.arrivals.size() < kPagesPerRead;
       ++index) {
    const PageName name = state.name(index);
    const int wanted = std::min(kPagePositions, limit - index * kPagePositions);
    if (pool_->find(name.before, name.tokens).tokens >= wanted || !cache_->contains(name.key) ||
        !add_arrival(name, restore)) {
      break;
    }
  }
}

// Plans one read of every page that the pool lacks for the furthest position that can be resumed.
void DiskTier::plan_with_groups(SequenceState& state, int limit, Restore& restore) {
  const auto exists = [&](int index, int group) {
    const PageName name = state.name(index, group);
    return find_whole(*pool_, name).has_value() || cache_->contains(name.key);
  };
  const int first = state.full_pages();
  int common = first;
  while (common < limit / kPagePositions && exists(common, 0)) ++common;
  int end = common;
  while (end > first && !KeyedTokens::all_group_pages(pool_->groups(), end, exists)) --end;
  state.note_common_pages(common, end);
  if (end == first) return;

  std::vector<PageName> absent;
  for (const PageName& name : state.names(pool_->groups(), first, end)) {
    if (const std::optional<PageId> page = find_whole(*pool_, name)) {
      pool_->hold(restore.present.emplace_back(*page));
    } else {
      absent.push_back(name);
    }
  }
  if (std::ssize(absent) > pool_->available_pages()) return;
  for (const PageName& name : absent) static_cast<void>(add_arrival(name, restore));
}

void DiskTier::restore(SequenceState& state, int limit, Cursor& cursor) {
  if (cursor.restoring || state.computed() >= limit) return;
  Restore restore{std::make_shared<DiskCache::Read>(), {}, {}, &cursor};
  if (state.groups().empty()) {
    plan_pages(state, limit, restore);
  } else if (!std::exchange(cursor.searched, true)) {
    plan_with_groups(state, limit, restore);
  }
  if (restore.arrivals.empty()) {
    for (const PageId page : restore.present) pool_->release(page);
    return;
  }
  cursor.restoring = true;
  cache_->read(restores_.emplace_back(std::move(restore)).read);
}

void DiskTier::collect() {
  save_owed();
  std::erase_if(restores_, [&](const Restore& restore) {
    if (!restore.read->done) return false;
    for (size_t index = restore.arrivals.size(); index-- > 0;) {
      const Arrival& arrival = restore.arrivals[index];
      if (index < restore.read->succeeded)
        pool_->label(arrival.page, arrival.before, arrival.tokens);
      pool_->release(arrival.page);
    }
    for (const PageId page : restore.present) pool_->release(page);
    if (restore.cursor != nullptr) restore.cursor->restoring = false;
    return true;
  });
}

bool DiskTier::save_windows(const SequenceState& state, int index, const Cursor& cursor) {
  for (int group = 1; group <= std::ssize(pool_->groups()); ++group) {
    if (pool_->groups()[group - 1].kind != CacheGroup::Kind::window) continue;
    const PageName name = state.name(index, group);
    const std::optional<PageId> page = find_whole(*pool_, name);
    if (page && !cache_->keep(name.key, cursor.stamp - index, pool_->bytes(*page))) return false;
  }
  return true;
}

void DiskTier::save(const SequenceState& state, int first_computed_page, Cursor& cursor) {
  if (cursor.stamp == 0) {
    cursor.stamp =
        std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
  }
  // These pages were computed rather than read, so any files for them may be bad.
  for (int index = first_computed_page; index < state.full_pages(); ++index) {
    cache_->distrust(state.key(index + 1));
  }
  // A page is of no use without those before it, so its stamp is lower and it is evicted sooner.
  for (int& index = cursor.saved_pages; index < state.full_pages(); ++index) {
    const auto page = pool_->bytes(state.pages()[index]);
    if (!cache_->keep(state.key(index + 1), cursor.stamp - index, page) ||
        !save_windows(state, index, cursor)) {
      return;
    }
  }
}

void DiskTier::owe(const SequenceState& state, int index, int group, const Cursor& cursor) {
  const PageName name = state.name(index, group);
  if (!find_whole(*pool_, name)) return;
  if (owed_.size() == kMostOwed) {
    cache_->count_dropped(1);
    return;
  }
  owed_.push_back(
      {name.before, {name.tokens.begin(), name.tokens.end()}, name.key, cursor.stamp - index});
}

void DiskTier::owe_groups(const SequenceState& state, int index, CacheGroup::Kind kind,
                          const Cursor& cursor) {
  for (int group = 1; group <= std::ssize(pool_->groups()); ++group) {
    if (pool_->groups()[group - 1].kind == kind) owe(state, index, group, cursor);
  }
}

void DiskTier::save_owed() {
  for (; !owed_.empty(); owed_.pop_front()) {
    const Owed& owed = owed_.front();
    const std::optional<PageId> page = find_whole(*pool_, {owed.before, owed.tokens, owed.key});
    if (!page) cache_->count_dropped(1);
    if (page && !cache_->keep(owed.key, owed.stamp, pool_->bytes(*page))) return;
  }
}

void DiskTier::settle() {
  for (save_owed(); !owed_.empty(); save_owed()) cache_->await_room();
}

// Requests that end together can have more pages than the disk's backlog takes, so the rest are
// deferred.
void DiskTier::leave(const SequenceState& state, Cursor& cursor) {
  save(state, state.full_pages(), cursor);
  for (int index = cursor.saved_pages; index < state.full_pages(); ++index) {
    owe(state, index, 0, cursor);
    owe_groups(state, index, CacheGroup::Kind::window, cursor);
  }
  // Only now is it known which snapshots stay.
  for (const int pages : state.groups().snapshots())
    owe_groups(state, pages - 1, CacheGroup::Kind::state, cursor);
  save_owed();
  for (Restore& restore : restores_) {
    if (restore.cursor == &cursor) restore.cursor = nullptr;
  }
}

std::vector<PageId> DiskTier::held_pages() const {
  std::vector<PageId> pages;
  for (const Restore& restore : restores_) {
    for (const Arrival& arrival : restore.arrivals) pages.push_back(arrival.page);
    pages.insert(pages.end(), restore.present.begin(), restore.present.end());
  }
  return pages;
}

}  // namespace tandem

#include "engine/disk_tier.h"

namespace tandem {
namespace {

// So that one long prefix does not keep the disk from every other.
constexpr size_t kPagesPerRead = 64;

}  // namespace

void DiskTier::restore(const SequenceState& state, int limit, Cursor& cursor) {
  if (cursor.restoring || state.computed() >= limit) return;
  Restore restore{std::make_shared<DiskCache::Read>(), {}, &cursor};
  const int end = std::min(state.length() / kPagePositions, pages_for(limit));
  for (int index = state.full_pages(); index < end && restore.arrivals.size() < kPagesPerRead;
       ++index) {
    const auto tokens = state.page_tokens(index);
    const int wanted = std::min(kPagePositions, limit - index * kPagePositions);
    if (pool_->find(state.key(index), tokens).tokens >= wanted) break;
    if (!cache_->contains(state.key(index + 1))) break;
    const std::optional<PageId> page = pool_->acquire();
    if (!page) break;
    restore.read->pages.emplace_back(state.key(index + 1), pool_->bytes(*page));
    restore.arrivals.push_back({*page, state.key(index), {tokens.begin(), tokens.end()}});
  }
  if (restore.arrivals.empty()) return;
  cursor.restoring = true;
  cache_->read(restores_.emplace_back(std::move(restore)).read);
}

void DiskTier::collect() {
  std::erase_if(restores_, [&](const Restore& restore) {
    if (!restore.read->done) return false;
    for (size_t index = restore.arrivals.size(); index-- > 0;) {
      const Arrival& arrival = restore.arrivals[index];
      if (index < restore.read->succeeded)
        pool_->label(arrival.page, arrival.before, arrival.tokens);
      pool_->release(arrival.page);
    }
    if (restore.cursor != nullptr) restore.cursor->restoring = false;
    return true;
  });
}

void DiskTier::save(const SequenceState& state, int first_computed_page, Cursor& cursor) {
  if (cursor.stamp == 0) {
    cursor.stamp =
        std::chrono::system_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
  }
  // Had their files been of use, they would have been read.
  for (int index = first_computed_page; index < state.full_pages(); ++index) {
    cache_->distrust(state.key(index + 1));
  }
  // A page is of no use without those before it, so its stamp is lower and it is evicted sooner.
  for (int& index = cursor.saved_pages; index < state.full_pages(); ++index) {
    const auto page = pool_->bytes(state.pages()[index]);
    if (!cache_->keep(state.key(index + 1), cursor.stamp - index, page)) return;
  }
}

void DiskTier::leave(const SequenceState& state, Cursor& cursor) {
  save(state, state.full_pages(), cursor);
  if (cursor.saved_pages < state.full_pages()) {
    cache_->count_dropped(state.full_pages() - cursor.saved_pages);
  }
  for (Restore& restore : restores_) {
    if (restore.cursor == &cursor) restore.cursor = nullptr;
  }
}

std::vector<PageId> DiskTier::held_pages() const {
  std::vector<PageId> pages;
  for (const Restore& restore : restores_) {
    for (const Arrival& arrival : restore.arrivals) pages.push_back(arrival.page);
  }
  return pages;
}

}  // namespace tandem

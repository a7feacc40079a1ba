#include "engine/kv_cache/sequence_state.h"

#include <algorithm>
#include <utility>

#include "engine/scheduler/step_plan.h"

namespace tandem {

SequenceState::SequenceState(PagePool& pool, const Digest& root, std::vector<TokenId> tokens,
                             PlacedImages placed)
    : KeyedTokens(root, std::move(tokens), placed),
      images(std::move(placed)),
      pool_(&pool),
      groups_(pool, *this) {}

int64_t SequenceState::pages_wanted() const {
  return pages_to_run(pool_->groups(), length(), std::min(pending(), kStepRows));
}

void SequenceState::share(int index, PageId page) {
  pool_->hold(page);
  if (index < std::ssize(pages_)) {
    pool_->release(std::exchange(pages_[index], page));
  } else {
    pages_.push_back(page);
  }
}

// Returns how many of the `found` pages, which follow its own full ones, the cache groups allow it
// to skip.
int SequenceState::resumable(std::span<const PageId> found) const {
  if (groups_.empty()) return static_cast<int>(found.size());
  const auto is_unheld = [&](PageId page) { return pool_->holders(page) == 0; };
  for (int count = static_cast<int>(found.size()); count > 0; --count) {
    const std::optional<int> cost = groups_.cost_of_resuming(full_pages() + count);
    if (cost &&
        *cost + std::ranges::count_if(found.first(count), is_unheld) <= pool_->available_pages()) {
      return count;
    }
  }
  return 0;
}

void SequenceState::share_pages(int limit) {
  const int first = full_pages();
  std::vector<PageId> found;
  for (int index = first; index < limit / kPagePositions; ++index) {
    const std::optional<PageId> page = find_whole(*pool_, name(index));
    if (!page) break;
    found.push_back(*page);
  }
  const int count = resumable(found);
  note_common_pages(first + static_cast<int>(found.size()), first + count);
  if (count == 0) return;
  for (int index = 0; index < count; ++index) share(first + index, found[index]);
  computed_ = (first + count) * kPagePositions;
  if (!groups_.empty()) groups_.resume(first + count);
}

// A chat's next turn shares about a page past its snapshot, which does not count as a branch.
void SequenceState::note_common_pages(int pages, int resumable_pages) {
  if (pages > resumable_pages + 1) groups_.mark_branch(pages);
}

void SequenceState::copy_partial_page(int limit) {
  if (computed_ >= limit || !groups_.empty()) return;
  const int index = full_pages();
  const int first = index * kPagePositions;
  const auto wanted = tokens().subspan(first, std::min(kPagePositions - 1, limit - first));
  const PagePool::Match match = pool_->find(before(index), wanted);
  if (first + match.tokens <= computed_) return;

  const bool lacks_page = index == std::ssize(pages_);
  const bool loses_nothing = pool_->labelled_tokens(match.page) == match.tokens;
  const bool no_room_for_a_copy = lacks_page && pool_->available_pages() <= 1;
  if (pool_->holders(match.page) == 0 && (loses_nothing || no_room_for_a_copy)) {
    share(index, match.page);
  } else {
    if (lacks_page && pool_->available_pages() == 0) return;
    pool_->hold(match.page);
    if (lacks_page) pages_.push_back(*pool_->acquire());
    // Release first, since the copy can throw. Nothing evicts the page meanwhile.
    pool_->release(match.page);
    pool_->bytes(pages_[index]).write(pool_->bytes(match.page));
  }
  pool_->label(pages_[index], before(index), wanted.first(match.tokens));
  computed_ = first + match.tokens;
}

bool SequenceState::reserve(int count) {
  const int wanted = pages_for(computed_ + count);
  const int64_t lacking = wanted - std::ssize(pages_) + groups_.lacking(computed_ + count);
  if (lacking > pool_->available_pages()) return false;
  groups_.reserve(computed_ + count);
  while (std::ssize(pages_) < wanted) pages_.push_back(*pool_->acquire());
  return true;
}

void SequenceState::add_to(Batch& batch, int count, int outputs) const {
  batch.add(tokens().subspan(computed_, count), computed_, pages_, outputs, group_pages(count));
  images.place_rows(batch, computed_, count);
}

void SequenceState::commit(int count) {
  const int first = full_pages();
  groups_.commit(computed_, computed_ + count);
  computed_ += count;
  for (int index = first; index < pages_for(computed_); ++index) {
    const int filled = std::min(kPagePositions, computed_ - index * kPagePositions);
    const auto tokens = page_tokens(index).first(filled);
    if (filled == kPagePositions) {
      // Sequences that computed the same page share one copy of it.
      const PagePool::Match twin = pool_->find(before(index), tokens);
      if (twin.tokens == kPagePositions) {
        share(index, twin.page);
        continue;
      }
    } else if (!groups_.empty()) {
      break;
    }
    pool_->label(pages_[index], before(index), tokens);
  }
}

void SequenceState::tag_pages(int tokens, std::span<const uint64_t> keys,
                              uint64_t publisher) const {
  for (int index = 0; index < std::min(computed_, tokens) / kPagePositions; ++index) {
    const size_t covered = keys.size() * (index + 1) * kPagePositions / tokens;
    if (covered > 0) pool_->tag(pages_[index], {keys[covered - 1], publisher});
  }
}

void SequenceState::release_unused() {
  groups_.release_unused(computed_);
  for (; std::ssize(pages_) > pages_for(computed_); pages_.pop_back()) {
    pool_->release(pages_.back());
  }
}

void SequenceState::release() {
  computed_ = 0;
  groups_.release();
  release_unused();
}

}  // namespace tandem

#include "engine/sequence_state.h"

#include <algorithm>
#include <utility>

namespace tandem {

SequenceState::SequenceState(PagePool& pool, const Digest& root, std::vector<TokenId> tokens)
    : pool_(&pool), tokens_(std::move(tokens)), keys_{root} {
  extend_keys();
}

void SequenceState::append(TokenId token) {
  tokens_.push_back(token);
  extend_keys();
}

void SequenceState::extend_keys() {
  for (int page = static_cast<int>(keys_.size()) - 1; page < length() / kPagePositions; ++page) {
    keys_.push_back(sha256({bytes_of(keys_.back()), bytes_of(page_tokens(page))}));
  }
}

std::span<const TokenId> SequenceState::page_tokens(int index) const {
  const int first = index * kPagePositions;
  return tokens().subspan(first, std::min(kPagePositions, length() - first));
}

void SequenceState::share(int index, PageId page) {
  pool_->hold(page);
  if (index < std::ssize(pages_)) {
    pool_->release(std::exchange(pages_[index], page));
  } else {
    pages_.push_back(page);
  }
}

void SequenceState::share_pages(int limit) {
  for (int index = full_pages(); index < limit / kPagePositions; ++index) {
    const PagePool::Match match = pool_->find(key(index), page_tokens(index));
    if (match.tokens < kPagePositions) return;
    share(index, match.page);
    computed_ = (index + 1) * kPagePositions;
  }
}

void SequenceState::copy_partial_page(int limit) {
  if (computed_ >= limit) return;
  const int index = full_pages();
  const int first = index * kPagePositions;
  const auto wanted = tokens().subspan(first, std::min(kPagePositions - 1, limit - first));
  const PagePool::Match match = pool_->find(key(index), wanted);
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
    std::ranges::copy(pool_->bytes(match.page), pool_->bytes(pages_[index]).begin());
    pool_->release(match.page);
  }
  pool_->label(pages_[index], key(index), wanted.first(match.tokens));
  computed_ = first + match.tokens;
}

bool SequenceState::reserve(int count) {
  const int wanted = pages_for(computed_ + count);
  if (wanted - std::ssize(pages_) > pool_->available_pages()) return false;
  while (std::ssize(pages_) < wanted) pages_.push_back(*pool_->acquire());
  return true;
}

void SequenceState::add_to(Batch& batch, int count, int outputs) const {
  batch.add(tokens().subspan(computed_, count), computed_, pages_, outputs);
}

void SequenceState::commit(int count) {
  const int first = full_pages();
  computed_ += count;
  for (int index = first; index < pages_for(computed_); ++index) {
    const int filled = std::min(kPagePositions, computed_ - index * kPagePositions);
    const auto tokens = page_tokens(index).first(filled);
    if (filled == kPagePositions) {
      // Sequences that computed the same page go on with one copy of it.
      const PagePool::Match twin = pool_->find(key(index), tokens);
      if (twin.tokens == kPagePositions) {
        share(index, twin.page);
        continue;
      }
    }
    pool_->label(pages_[index], key(index), tokens);
  }
}

void SequenceState::tag_pages(int tokens, std::span<const uint64_t> keys) const {
  for (int index = 0; index < std::min(computed_, tokens) / kPagePositions; ++index) {
    const size_t covered = keys.size() * (index + 1) * kPagePositions / tokens;
    if (covered > 0) pool_->tag(pages_[index], keys[covered - 1]);
  }
}

void SequenceState::release_unused() {
  for (; std::ssize(pages_) > pages_for(computed_); pages_.pop_back()) {
    pool_->release(pages_.back());
  }
}

void SequenceState::release() {
  computed_ = 0;
  release_unused();
}

}  // namespace tandem

#include "engine/page_pool.h"

namespace tandem {

PagePool::PagePool(PackPtr pack, const StateLayout& layout, int pages)
    : capacity_(pages),
      page_bytes_(layout.page_bytes()),
      memory_(std::move(pack), page_bytes_ * pages) {
  freed_.reserve(pages);
}

int32_t PagePool::take() {
  if (freed_.empty()) return never_used_++;
  const int32_t page = freed_.back();
  freed_.pop_back();
  return page;
}

bool SequenceState::extend(std::span<const TokenId> tokens, int outputs, Batch& batch) {
  const int wanted = pages_for(length() + std::ssize(tokens));
  if (wanted - std::ssize(pages_) > pool_->free_pages()) return false;
  while (std::ssize(pages_) < wanted) pages_.push_back(pool_->take());
  batch.add(tokens, length(), pages_, outputs);
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  return true;
}

void SequenceState::truncate(int length) {
  if (length < this->length()) tokens_.resize(length);
  while (std::ssize(pages_) > pages_for(this->length())) {
    pool_->freed_.push_back(pages_.back());
    pages_.pop_back();
  }
}

}  // namespace tandem

#include "engine/kv_cache/page_pool.h"

#include <algorithm>
#include <stdexcept>

namespace tandem {
namespace {

int common_length(std::span<const TokenId> a, std::span<const TokenId> b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

}  // namespace

PagePool::PagePool(PackPtr pack, int64_t page_bytes, std::span<const CacheGroup> groups, int pages,
                   OtherShares* others)
    : capacity_(pages),
      page_bytes_(page_bytes),
      groups_(groups.begin(), groups.end()),
      pack_(pack.get()),
      others_(others),
      memory_(std::move(pack), page_bytes_ * pages) {}

std::optional<PageId> PagePool::acquire() {
  PageId page = 0;
  if (!free_.empty()) {
    page = free_.back();
    free_.pop_back();
  } else if (std::ssize(pages_) < capacity_) {
    page = static_cast<PageId>(pages_.size());
    pages_.emplace_back();
  } else if (!cached_.empty()) {
    page = cached_.front();
    cached_.pop_front();
    unlabel(page);
  } else {
    return std::nullopt;
  }
  pages_[page].holders = 1;
  return page;
}

void PagePool::hold(PageId page) {
  if (pages_[page].holders++ == 0) cached_.erase(pages_[page].place_in_cache);
}

void PagePool::release(PageId page) {
  Page& entry = pages_[page];
  if (--entry.holders > 0) return;
  if (entry.label && !is_redundant(*entry.label)) {
    entry.place_in_cache = cached_.insert(cached_.end(), page);
    return;
  }
  unlabel(page);
  free_.push_back(page);
}

void PagePool::discard(PageId page) {
  if (holders(page) > 0) return;
  hold(page);
  unlabel(page);
  release(page);
}

void PagePool::label(PageId page, const Digest& before, std::span<const TokenId> tokens) {
  unlabel(page);
  pages_[page].label = labels_.insert({before, {tokens.begin(), tokens.end()}, page}).first;
}

void PagePool::unlabel(PageId page) {
  if (pages_[page].label) labels_.erase(*pages_[page].label);
  pages_[page].label.reset();
  if (page < std::ssize(tags_) && tags_[page].key != 0) tag(page, {});
}

void PagePool::tag(PageId page, Tag tag) {
  const std::lock_guard lock(tags_mutex_);
  tags_.resize(pages_.size());
  tags_[page] = tag;
}

std::vector<uint64_t> PagePool::tags(uint64_t publisher) const {
  const std::lock_guard lock(tags_mutex_);
  std::vector<uint64_t> keys;
  for (const Tag& tag : tags_) {
    if (tag.key != 0 && tag.publisher == publisher) keys.push_back(tag.key);
  }
  return keys;
}

int PagePool::labelled_tokens(PageId page) const {
  return pages_[page].label ? static_cast<int>((*pages_[page].label)->tokens.size()) : 0;
}

// Returns true if another page holds all that this one does.
bool PagePool::is_redundant(Labels::const_iterator label) const {
  const auto covers = [&](const Label& other) {
    return other.before == label->before &&
           common_length(other.tokens, label->tokens) == std::ssize(label->tokens);
  };
  return (std::next(label) != labels_.end() && covers(*std::next(label))) ||
         (label != labels_.begin() && covers(*std::prev(label)));
}

PagePool::Match PagePool::find(const Digest& before, std::span<const TokenId> tokens) const {
  Match best;
  const auto consider = [&](const Label& label) {
    const int common = label.before == before ? common_length(label.tokens, tokens) : 0;
    if (common > best.tokens) best = {label.page, common};
  };
  const auto place = labels_.lower_bound({before, {tokens.begin(), tokens.end()}, -1});
  // The preceding label wins a tie, since its page may end exactly where the tokens diverge.
  if (place != labels_.begin()) consider(*std::prev(place));
  if (place != labels_.end()) consider(*place);
  return best;
}

void PagePool::audit(std::span<const PageId> holds) const {
  std::vector<int> holders(pages_.size());
  std::vector<int> states(pages_.size());
  for (const PageId page : holds) states.at(page) += holders.at(page)++ == 0 ? 1 : 0;
  for (const PageId page : free_) states.at(page) += pages_[page].label ? 2 : 1;
  for (const PageId page : cached_) states.at(page) += pages_[page].label ? 1 : 2;
  size_t labelled = 0;
  for (PageId page = 0; page < std::ssize(pages_); ++page) {
    const Page& entry = pages_[page];
    labelled += entry.label ? 1 : 0;
    if (states[page] != 1 || holders[page] != entry.holders ||
        (entry.label && (*entry.label)->page != page) ||
        (entry.holders > 1 && labelled_tokens(page) != kPagePositions)) {
      throw std::logic_error("page " + std::to_string(page) + " breaks the pool's invariant");
    }
  }
  if (labelled != labels_.size()) throw std::logic_error("the pool has a label without a page");
}

}  // namespace tandem

#pragma once

#include <list>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "base/hashing.h"
#include "runtime/exec/batch.h"
#include "runtime/exec/device_bytes.h"
#include "runtime/graph/state_layout.h"

namespace tandem {

using PageId = int32_t;

// Owns the pages that hold every sequence's state, and the prefix cache over them. On a CPU a page
// takes memory only once it is used. A page's label says what it holds: the key of everything
// before it, and its own tokens.
//
// Invariant: each page is free, held, or cached (labelled, with no holder). Only a sole holder
// writes to a page, and only past its label, so whatever find() returns can be read at once. Only
// the engine's thread calls the pool, which outlives every holder.
class PagePool {
 public:
  // `others`, if given, have their own shares of each page, and outlive the pool.
  PagePool(PackPtr pack, int64_t page_bytes, std::span<const CacheGroup> groups, int pages,
           OtherShares* others = nullptr);

  // Holds a free page, or else evicts the least recently used cached one. Returns nothing if every
  // page is held.
  [[nodiscard]] std::optional<PageId> acquire();
  void hold(PageId page);
  void release(PageId page);
  // Frees a cached page. One that is held stays as it is.
  void discard(PageId page);

  void label(PageId page, const Digest& before, std::span<const TokenId> tokens);

  // A page keeps its tag for as long as its label. Any thread may call tags().
  struct Tag {
    uint64_t key = 0;  // 0 means no tag.
    uint64_t publisher = 0;
  };
  void tag(PageId page, Tag tag);
  [[nodiscard]] std::vector<uint64_t> tags(uint64_t publisher) const;

  // find() returns the page after `before` that shares the longest prefix with `tokens`.
  struct Match {
    PageId page = -1;
    int tokens = 0;
  };
  [[nodiscard]] Match find(const Digest& before, std::span<const TokenId> tokens) const;

  [[nodiscard]] int holders(PageId page) const { return pages_[page].holders; }
  [[nodiscard]] int labelled_tokens(PageId page) const;
  [[nodiscard]] DeviceBytes bytes(PageId page) const {
    const std::span<std::byte> own = memory_.bytes().subspan(page * page_bytes_, page_bytes_);
    return others_ == nullptr ? DeviceBytes(own, pack_)
                              : DeviceBytes(own, *others_, page * page_bytes_);
  }
  // Returns the size of what bytes() gives, which has every rank's share.
  [[nodiscard]] int64_t stored_bytes() const {
    return page_bytes_ * (others_ == nullptr ? 1 : 1 + others_->count());
  }
  [[nodiscard]] Batch new_batch() const { return {memory_.bytes(), page_bytes_}; }

  [[nodiscard]] int capacity() const { return capacity_; }
  [[nodiscard]] int64_t page_bytes() const { return page_bytes_; }
  [[nodiscard]] std::span<const CacheGroup> groups() const { return groups_; }
  [[nodiscard]] int cached_pages() const { return static_cast<int>(cached_.size()); }
  [[nodiscard]] int held_pages() const {
    return static_cast<int>(pages_.size() - free_.size() - cached_.size());
  }
  [[nodiscard]] int available_pages() const { return capacity_ - held_pages(); }

  // Throws a logic_error unless the invariant is true and `holds` lists every hold. For tests.
  void audit(std::span<const PageId> holds) const;

 private:
  // In this order, the labels that best match some tokens lie next to where those tokens would go.
  struct Label {
    Digest before;
    std::vector<TokenId> tokens;
    PageId page;

    auto operator<=>(const Label&) const = default;
  };
  using Labels = std::set<Label>;

  struct Page {
    int holders = 0;
    std::optional<Labels::const_iterator> label;
    std::list<PageId>::const_iterator place_in_cache;
  };

  void unlabel(PageId page);
  [[nodiscard]] bool is_redundant(Labels::const_iterator label) const;

  int capacity_;
  int64_t page_bytes_;
  std::vector<CacheGroup> groups_;
  const Pack* pack_;
  OtherShares* others_;
  DeviceBuffer memory_;
  std::vector<Page> pages_;  // Has only the pages that have ever been used.
  std::vector<PageId> free_;
  std::list<PageId> cached_;  // Least recently used first.
  Labels labels_;
  mutable std::mutex tags_mutex_;
  std::vector<Tag> tags_;  // Indexed by page.
};

}  // namespace tandem

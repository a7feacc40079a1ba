#pragma once

#include <span>
#include <vector>

#include "runtime/batch.h"
#include "runtime/state_layout.h"

namespace tandem {

// The pages that hold every sequence's state. They take memory only once they are used, and the
// most recently freed one is used next.
//
// Invariant: each page is either free or in exactly one SequenceState. Only the engine's thread
// calls the pool, which outlives them all.
class PagePool {
 public:
  PagePool(PackPtr pack, const StateLayout& layout, int pages);

  [[nodiscard]] int capacity() const { return capacity_; }
  [[nodiscard]] int free_pages() const {
    return capacity_ - never_used_ + static_cast<int>(freed_.size());
  }
  [[nodiscard]] int64_t bytes() const { return memory_.size(); }
  [[nodiscard]] Batch new_batch() const { return {memory_.bytes(), page_bytes_}; }

 private:
  friend class SequenceState;
  int32_t take();

  int capacity_;
  int64_t page_bytes_;
  DeviceBuffer memory_;
  int never_used_ = 0;  // The first such page.
  std::vector<int32_t> freed_;
};

// The state of one sequence's tokens so far.
class SequenceState {
 public:
  explicit SequenceState(PagePool& pool) : pool_(&pool) {}
  ~SequenceState() { truncate(0); }
  SequenceState(const SequenceState&) = delete;
  SequenceState& operator=(const SequenceState&) = delete;

  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] int length() const { return static_cast<int>(tokens_.size()); }

  // Adds tokens to the sequence and to `batch`, which has to run before the sequence is changed
  // again, and asks for the last `outputs` results. False, with nothing changed, if pages run out.
  [[nodiscard]] bool extend(std::span<const TokenId> tokens, int outputs, Batch& batch);

  // Forgets the tokens from `length` on, and frees their pages.
  void truncate(int length);

 private:
  PagePool* pool_;
  std::vector<TokenId> tokens_;
  std::vector<int32_t> pages_;
};

}  // namespace tandem

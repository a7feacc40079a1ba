#pragma once

#include "engine/kv_cache/sequence_state.h"
#include "engine/speculative/draft_tokens.h"
#include "runtime/exec/model.h"
#include "runtime/exec/op_sequence.h"

namespace tandem {

// Lets a step verify branches. A branch has the position of one of the chain's tokens, so it runs
// as a sequence of its own, with a copy of that one page. Its logits are then the very bits that it
// would get in the chain.
class BranchPages {
 public:
  BranchPages(PagePool& pool, const Model& model, const Device& device);
  ~BranchPages() { release(); }
  BranchPages(const BranchPages&) = delete;
  BranchPages& operator=(const BranchPages&) = delete;

  // They need a model whose only state is keys and values for every position, in one process.
  [[nodiscard]] bool are_possible() const { return are_possible_; }

  // Gives a branch its page table. Returns false if no page is available.
  [[nodiscard]] bool reserve(SequenceState& state, Branch& branch);
  // Makes an accepted branch's keys and values the sequence's own.
  void adopt(const SequenceState& state, const Branch& branch) const;
  void release();

 private:
  void copy(PageId from, PageId to) const;

  PagePool& pool_;
  int64_t model_bytes_;  // A draft's state comes after these, and no branch has any.
  bool are_possible_;
  std::vector<PageId> held_;
};

}  // namespace tandem

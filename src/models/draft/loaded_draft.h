#pragma once

#include "models/draft/checkpoint.h"
#include "models/draft/draft_layers.h"
#include "models/load_model.h"

namespace tandem {

const Weight& embedding_of(const Graph& graph);
// Returns a target's matrix, or a copy in `store` if other ranks have parts of it.
const Weight* borrow_whole(const Weight* weight, WeightStore& store, const WeightPolicy& policy,
                           const std::function<Tensor()>& read);
// An 8-bit cache needs the first key as an anchor, and most drafts have none at position 0.
tandem_type draft_kv_type(const ModelOptions& options);

// A speculators checkpoint in memory, in the formats of its target. It borrows the target's
// embedding, and keeps its state after the target's in each page.
class LoadedDraft {
 public:
  LoadedDraft(const DraftCheckpoint& draft, const Checkpoint& target_file, const Model& target,
              const ModelOptions& options, const Device& device);

  // Makes its rows see nothing before their segments.
  void see_only_segments();

  [[nodiscard]] const DraftConfig& config() const { return config_; }
  [[nodiscard]] const std::vector<TokenId>& vocabulary() const { return vocabulary_; }
  [[nodiscard]] const DraftGraphs& graphs() const { return graphs_; }
  [[nodiscard]] const StateLayout& state_layout() const { return state_; }
  [[nodiscard]] uint64_t weight_bytes() const { return store_.bytes(); }
  // Returns a hash of everything that the draft's KV cache depends on.
  [[nodiscard]] uint64_t content_hash() const { return content_hash_; }

 private:
  DraftConfig config_;
  std::vector<TokenId> vocabulary_;
  WeightStore store_;
  StateLayout state_;
  DraftGraphs graphs_;
  uint64_t content_hash_ = 0;
};

}  // namespace tandem

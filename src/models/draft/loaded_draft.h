#pragma once

#include "models/draft/checkpoint.h"
#include "models/draft/draft_layers.h"
#include "models/load_model.h"

namespace tandem {

// A speculators checkpoint in memory, in the formats of its target. It borrows the target's
// embedding, and keeps its state after the target's in each page.
class LoadedDraft {
 public:
  LoadedDraft(const DraftCheckpoint& draft, const Checkpoint& target_file, const Model& target,
              const ModelOptions& options, const Device& device);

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

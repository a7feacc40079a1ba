#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "train/objective.h"
#include "train/optimizer.h"

namespace tandem::train {

// What to train, and how. Settings that are left out follow from the type, the data or the ranks.
struct Recipe {
  std::string model_name;
  std::optional<std::filesystem::path> data;  // Without data, one synthetic batch is repeated.
  // A checkpoint to start from, which also fixes the shape.
  std::optional<std::filesystem::path> start;

  DraftType type = DraftType::eagle3;
  std::optional<int> layers;
  std::optional<int> draft_vocab_size;
  std::optional<int> ttt_steps;
  std::optional<int> block_size;

  std::optional<int> total_seq_len;
  std::optional<int> batches_per_step;  // The count covers all ranks.
  std::optional<int> validation_samples;
  std::optional<int> epochs;
  bool fsdp_shard = false;  // Divides the weights, gradients and moments among the ranks.
  int max_anchors = 256;
  double noise = 0.05;
  std::optional<Loss> loss;
  std::optional<Weighting> weighting;
  OptimizerOptions optimizer;
  uint64_t seed = 0;

  // This is for data that a server keeps adding to. A draft token then counts as right only if it
  // is the token that was served, so drafts with different vocabularies can be compared.
  struct Served {
    int held_out_period;              // A sample whose number this divides is never trained on.
    int64_t end;                      // Samples from this number on are left out.
    bool chooses_vocabulary = false;  // It does so anew, in place of keeping that of `start`.
  };
  std::optional<Served> served;
};

// Returns a new draft's shape, except for the size of its vocabulary.
DraftConfig design_draft(const Recipe& recipe, const Checkpoint& target, std::vector<int> taps);

}  // namespace tandem::train

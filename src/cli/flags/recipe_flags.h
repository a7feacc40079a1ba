#pragma once

#include "cli/flags/engine_flags.h"
#include "train/recipe.h"

namespace tandem::cli {

// Returns the name by which other programs can find a model, from anywhere.
std::string lasting_name(const std::string& model);

// The flags of the commands that train.
class RecipeFlags {
 public:
  void declare(Flags& flags, bool needs_data);

  // Throws a UsageError for a bad value.
  [[nodiscard]] train::Recipe recipe() const;

  std::string model;
  EngineFlags engine;  // Only --threads and --pack are declared.

 private:
  void read_shape(train::Recipe& recipe) const;

  std::optional<std::string> data_;
  std::optional<std::string> start_;
  std::optional<std::string> type_;
  std::optional<int64_t> layers_;
  std::optional<int64_t> vocabulary_;
  std::optional<int64_t> ttt_steps_;
  std::optional<int64_t> block_size_;
  std::optional<int64_t> max_anchors_;
  std::optional<int64_t> total_seq_len_;
  std::optional<int64_t> batches_per_step_;
  bool fsdp_shard_ = false;
  std::optional<int64_t> epochs_;
  std::optional<int64_t> validation_;
  std::optional<std::string> loss_;
  std::optional<std::string> weighting_;
  std::optional<std::string> optimizer_;
  std::optional<double> learning_rate_;
  std::optional<double> clip_;
  std::optional<double> noise_;
  std::optional<int64_t> seed_;
};

}  // namespace tandem::cli

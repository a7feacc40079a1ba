#pragma once

#include <deque>
#include <filesystem>

#include "models/draft/checkpoint.h"
#include "models/draft/draft_layers.h"
#include "runtime/exec/op_sequence.h"
#include "train/shard_group.h"

namespace tandem::train {

struct Parameter {
  std::string name;
  bool is_matrix;  // If false, it is a norm's gain, in one row.
  // These two may be shards.
  Matrix value;
  Matrix gradient;

  // The graphs point to these.
  Weight weight{};
  Vector vector{};

  [[nodiscard]] std::vector<int64_t> shape() const;
};

// A draft's graphs over weights in f32, with what it borrows from its target.
class TrainableDraft final : private WeightSource {
 public:
  // Starts with random weights. `vocabulary` has the target's token for each row of the head, in
  // ascending order. `target` must outlive this. The matrices are divided among `sharers`, if any.
  TrainableDraft(DraftConfig config, std::vector<TokenId> vocabulary, const Checkpoint& target,
                 const Device& device, uint64_t seed, const Ranks* sharers = nullptr);

  void load(const DraftCheckpoint& checkpoint);
  // Writes a speculators checkpoint, in bf16. Each file is replaced atomically.
  void save(const std::filesystem::path& folder) const;

  [[nodiscard]] const DraftConfig& config() const { return config_; }
  [[nodiscard]] const DraftGraphs& graphs() const { return graphs_; }
  [[nodiscard]] std::span<const TokenId> vocabulary() const { return vocabulary_; }
  [[nodiscard]] std::deque<Parameter>& parameters() { return parameters_; }
  [[nodiscard]] const std::deque<Parameter>& parameters() const { return parameters_; }
  [[nodiscard]] ShardGroup& shards() { return shards_; }
  [[nodiscard]] const ShardGroup& shards() const { return shards_; }
  // Returns the parameter behind a node's weight or vector, or null if that is not trained.
  [[nodiscard]] const Parameter* parameter_of(const void* operand) const;

  // The teacher's logits come from applying this head to the target's last hidden state, normalised
  // with this gain. Above 0, the cap is that of its logits.
  [[nodiscard]] const Matrix& head_rows() const { return head_rows_; }
  [[nodiscard]] std::span<const float> teacher_gain() const { return teacher_gain_; }
  [[nodiscard]] float teacher_cap() const { return target_.description().logit_cap; }

 private:
  Linear matrix(const WeightSpec& spec) override;
  const Vector& vector(const WeightSpec& spec) override;
  const Vector& constant(std::span<const float> values) override {
    return frozen_.add_vector(values);
  }

  Parameter& add_parameter(const WeightSpec& spec);

  DraftConfig config_;
  std::vector<TokenId> vocabulary_;
  const Checkpoint& target_;
  uint64_t seed_;
  WeightStore frozen_;
  ShardGroup shards_;

  Weight head_{};
  Matrix head_rows_;
  std::vector<float> teacher_gain_;
  std::deque<Parameter> parameters_;
  StateLayout caches_;  // Only its layers' identities are used.
  DraftGraphs graphs_;
};

}  // namespace tandem::train

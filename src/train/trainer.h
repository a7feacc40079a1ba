#pragma once

#include <future>
#include <map>

#include "train/data/batch_source.h"
#include "train/ranks.h"
#include "train/recipe.h"
#include "train/record.h"

namespace tandem::train {

// A draft, its data and its optimiser, and the step that joins them. A step's batches, noise and
// anchors follow from its number alone. Every rank makes the same calls.
class Trainer {
 public:
  // The arguments must outlive the trainer.
  Trainer(Recipe recipe, const Checkpoint& target, const Device& device, const Ranks& ranks);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;

  // Returns how many steps the data holds, or nothing if it never ends.
  [[nodiscard]] std::optional<int64_t> total_steps() const;
  [[nodiscard]] int64_t samples() const { return std::ssize(dataset_.samples); }
  [[nodiscard]] int64_t tokens() const;  // Those that it trains on.
  [[nodiscard]] int64_t steps_done() const { return steps_done_; }
  // Call this before any step, once state() has been filled from a checkpoint.
  void resume_at(int64_t steps_done) { steps_done_ = steps_done; }

  // `rate` multiplies the learning rate. Returns nothing when the data has run out.
  std::optional<Record> step(double rate);
  // Returns nothing if no sample is held out.
  [[nodiscard]] std::optional<Record> validate() const;

  [[nodiscard]] const TrainableDraft& draft() const { return *draft_; }
  [[nodiscard]] auto state() const { return optimizer_->state(); }
  [[nodiscard]] uint64_t state_bytes() const { return optimizer_->state_bytes(); }
  // Returns every setting that the weights depend on, except the schedule, by the name of its flag.
  [[nodiscard]] std::map<std::string, std::string> settings() const;
  [[nodiscard]] const Recipe& recipe() const { return recipe_; }  // Its defaults are filled in.
  [[nodiscard]] std::string describe() const;

 private:
  struct NumberedBatch {
    int64_t number;
    PackedBatch batch;
  };
  using Batches = std::vector<NumberedBatch>;

  int hold_out_served(const Recipe::Served& served);
  void split_samples();
  void make_draft(const Checkpoint& target, const Device& device);
  [[nodiscard]] Batches read_own(BatchSource& source, int64_t first, int64_t end) const;
  void prefetch(int64_t step);
  [[nodiscard]] std::vector<TrainingBatchPlan> plan(const Batches& batches) const;
  [[nodiscard]] std::vector<double> count_all(std::span<const TrainingBatchPlan> plans) const;
  [[nodiscard]] Record summarize(Score score) const;

  Recipe recipe_;
  const Ranks& ranks_;
  Compute compute_;
  Objective objective_;
  Dataset dataset_;
  std::span<const Sample> training_;
  std::span<const Sample> held_out_;
  std::unique_ptr<TrainableDraft> draft_;
  std::unique_ptr<Optimizer> optimizer_;
  std::unique_ptr<BatchSource> source_;
  uint64_t start_hash_ = 0;  // A hash of the weights that --from gave.
  int64_t steps_done_ = 0;
  // It is last, so that its thread is joined before the rest is destroyed.
  std::future<Batches> next_;
};

}  // namespace tandem::train

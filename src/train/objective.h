#pragma once

#include <span>
#include <vector>

#include "train/head_loss.h"

namespace tandem::train {

// How much each token of a draft counts in the loss.
enum class Weighting : uint8_t {
  even,
  decay,  // The weight is exp(-depth / 4).
  dpace   // The weight is what it adds to the draft's expected accepted length.
};

struct Objective {
  Loss loss = Loss::kl_div;
  Weighting weighting = Weighting::even;
};

// The fields are sums, so that the scores of batches and ranks can be added.
struct Score {
  double loss = 0;
  double drafts = 0;
  double first_right = 0;  // Drafts whose first token is right.
  double accepted = 0;     // Draft tokens that are right, as are all before them.

  [[nodiscard]] double first_share() const { return drafts > 0 ? first_right / drafts : 0; }
  // The length includes the target model's own token.
  [[nodiscard]] double acceptance_length() const { return drafts > 0 ? 1 + accepted / drafts : 1; }
};

// Adds the plan's unmasked tokens to `counts`, by pass.
void count_tokens(const TrainingBatchPlan& plan, std::vector<double>& counts);

// Returns each pass's hidden states before the output head.
std::vector<Variable> run_passes(const TrainingBatchPlan& plan, const TrainableDraft& draft,
                                 const Compute& compute, Tape& tape);

// Runs the plan on the tape, and leaves it ready for backward(). Each pass's loss is divided by its
// entry in `counts`, which covers every batch of the step.
void run_batch_plan(const TrainingBatchPlan& plan, const TrainableDraft& draft,
                    const Compute& compute, Objective objective, std::span<const double> counts,
                    Tape& tape, Score& score);

}  // namespace tandem::train

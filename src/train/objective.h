#pragma once

#include <span>
#include <vector>

#include "train/head_loss.h"

namespace tandem::train {

// How much each guess of a draft counts.
enum class Weighting : uint8_t {
  even,
  decay,  // By exp(-depth / 4).
  dpace   // By what it adds to the expected length of the accepted draft.
};

struct Objective {
  Loss loss = Loss::kl_div;
  Weighting weighting = Weighting::even;
};

// Sums, so that those of batches and ranks add up.
struct Score {
  double loss = 0;
  double drafts = 0;
  double first_right = 0;  // Drafts whose first guess is right.
  double accepted = 0;     // Guesses that are right, as are all before them.

  [[nodiscard]] double first_share() const { return drafts > 0 ? first_right / drafts : 0; }
  // With the target's own token.
  [[nodiscard]] double acceptance_length() const { return drafts > 0 ? 1 + accepted / drafts : 1; }
};

// Adds the lesson's unmasked tokens to `counts`, by pass.
void count_tokens(const TrainingBatchPlan& plan, std::vector<double>& counts);

// Each pass's states before the head.
std::vector<Variable> run_passes(const TrainingBatchPlan& plan, const TrainableDraft& draft,
                                 const Compute& compute, Tape& tape);

// Runs the lesson on the tape, and leaves it ready for backward(). Each pass's loss is divided by
// its entry of `counts`, which covers every lesson of the step.
void run_batch_plan(const TrainingBatchPlan& plan, const TrainableDraft& draft,
                    const Compute& compute, Objective objective, std::span<const double> counts,
                    Tape& tape, Score& score);

}  // namespace tandem::train

#pragma once

#include <span>
#include <vector>

#include "train/batch_plan.h"

namespace tandem::train {

enum class Loss : uint8_t {
  kl_div,  // The KL divergence from the teacher's distribution.
  ce       // The cross-entropy against the teacher's likeliest token.
};

struct PredictionLoss {
  double loss = 0;
  bool right = false;  // True if its likeliest token is the teacher's.
};

// Takes each prediction's row of `hidden` (indexed by pass) through the output head, and compares
// it with its teacher. If `hidden` has gradients, each row gets the gradient of its own loss,
// unweighted. Logits exist for only a few rows at a time, and a teacher's logits are computed once
// for all of its predictions.
std::vector<PredictionLoss> compute_losses(const TrainableDraft& draft, const Compute& compute,
                                           const TrainingBatchPlan& plan,
                                           std::span<const Variable> hidden, Loss loss);

}  // namespace tandem::train

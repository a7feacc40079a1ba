#pragma once

#include <span>
#include <vector>

#include "train/batch_plan.h"

namespace tandem::train {

enum class Loss : uint8_t {
  kl_div,  // From the teacher's distribution.
  ce       // Against the teacher's likeliest token.
};

struct Judgement {
  double loss = 0;
  bool right = false;  // Its likeliest token is the teacher's.
};

// Takes each prediction's row of `hidden` (by pass) through the head, and compares it with its
// teacher. If that has a gradient, the row gets that of its own loss, unweighted. Logits exist only
// for a few rows at a time, and a teacher's are computed once for all of its predictions.
std::vector<Judgement> judge(const TrainableDraft& draft, const Compute& compute,
                             const TrainingBatchPlan& plan, std::span<const Variable> hidden,
                             Loss loss);

}  // namespace tandem::train

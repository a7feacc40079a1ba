#pragma once

#include <vector>

#include "train/data/packed_batch.h"
#include "train/random.h"
#include "train/tape.h"

namespace tandem::train {

// A row whose logits are compared with the teacher's.
struct Prediction {
  int pass;
  int output;       // Among that pass's output rows.
  int teacher_row;  // Of the batch.
  int depth;        // Which guess of a draft it stands for, from 0.
};

// How a draft learns from one batch. The first pass takes the batch's hidden states, and each later
// one the taps of the one before. It points into the batch.
struct TrainingBatchPlan {
  const PackedBatch* batch = nullptr;
  std::vector<Pass> passes;
  std::vector<Prediction> predictions;  // The guesses of one draft are neighbours, in their order.
  std::vector<int> draft_starts;        // Among those.
};

// The training-time test: in pass s, row t has token t + s and its own state from the pass before.
TrainingBatchPlan plan_eagle3(const TrainableDraft& draft, const PackedBatch& batch);

// A block at each of up to `most_anchors` rows, which `random` chooses.
TrainingBatchPlan plan_dflash(const TrainableDraft& draft, const PackedBatch& batch,
                              int most_anchors, Random random);

}  // namespace tandem::train

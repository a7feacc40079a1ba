#pragma once

#include <vector>

#include "train/data/packed_batch.h"
#include "train/random.h"
#include "train/tape.h"

namespace tandem::train {

// A row whose logits are compared with the teacher's.
struct Prediction {
  int pass;
  int output;       // Its index among that pass's output rows.
  int teacher_row;  // The teacher's row in the batch.
  int depth;        // Its position in the draft, from 0.
};

// The forward passes and predictions by which a draft learns from one batch. The first pass takes
// the batch's hidden states, and each later pass takes the taps of the one before. It points into
// the batch.
struct TrainingBatchPlan {
  const PackedBatch* batch = nullptr;
  std::vector<Pass> passes;
  std::vector<Prediction> predictions;  // The tokens of one draft are adjacent, in order.
  std::vector<int> draft_starts;        // The index in `predictions` where each draft starts.
  // The right token is the text's next one, and not the teacher's likeliest.
  bool is_judged_by_text = false;
};

// Plans EAGLE-3's training-time test: in pass s, row t has token t + s and its own state from the
// pass before.
TrainingBatchPlan plan_eagle3(const TrainableDraft& draft, const PackedBatch& batch);

// Plans a DFlash block at each of up to `most_anchors` rows, which `random` chooses.
TrainingBatchPlan plan_dflash(const TrainableDraft& draft, const PackedBatch& batch,
                              int most_anchors, Random random);

}  // namespace tandem::train

#include "train/batch_plan.h"

#include <algorithm>

namespace tandem::train {
namespace {

// Returns, for each row, the first row of its document.
std::vector<int> document_starts(const PackedBatch& batch) {
  std::vector<int> starts(batch.rows());
  for (int row = 1; row < batch.rows(); ++row) {
    starts[row] = batch.document_ids[row] == batch.document_ids[row - 1] ? starts[row - 1] : row;
  }
  return starts;
}

// Returns the rows before `end`, back to `start` or as far as the layer's window reaches.
Range context(const Node& attention, int start, int end) {
  return {attention.window > 0 ? std::max(start, end - attention.window) : start, end};
}

Pass pass_over_batch(const TrainableDraft& draft, const PackedBatch& batch) {
  return {&draft.graphs().from_target, batch.input_ids, batch.position_ids, {}, nullptr};
}

// As in speculators, a shift runs over the whole batch, and the next document's prompt masks it.
TokenId token_at(const PackedBatch& batch, int row) {
  return row < batch.rows() ? batch.input_ids[row] : 0;
}

std::vector<int> choose_anchors(const PackedBatch& batch, int block_size, int most, Random random) {
  std::vector<int> anchors;
  for (int row = 0; row < std::min(batch.rows(), batch.total_seq_len - block_size); ++row) {
    if (batch.has_loss(row)) anchors.push_back(row);
  }
  random.shuffle(std::span(anchors));
  anchors.resize(std::min<size_t>(anchors.size(), most));
  std::ranges::sort(anchors);
  return anchors;
}

}  // namespace

TrainingBatchPlan plan_eagle3(const TrainableDraft& draft, const PackedBatch& batch) {
  const int steps = draft.config().speculative_tokens;
  TrainingBatchPlan plan{&batch, {pass_over_batch(draft, batch)}, {}, {}};
  // A row with no loss at any step is needed only for its first keys and values.
  std::vector<int32_t> kept;
  for (int row = 0; row < batch.rows(); ++row) {
    const auto start = static_cast<int>(plan.predictions.size());
    for (int step = 0; step < steps; ++step) {
      if (!batch.has_loss(row + step)) continue;
      plan.predictions.push_back({step, static_cast<int>(kept.size()), row + step, step});
    }
    if (start == std::ssize(plan.predictions)) continue;
    plan.draft_starts.push_back(start);
    kept.push_back(row);
  }

  const std::vector<int> starts = document_starts(batch);
  plan.passes.front().outputs = kept;
  plan.passes.front().sees = [starts](const Node& attention, int row, size_t /*source*/) {
    return context(attention, starts[row], row + 1);
  };
  for (int step = 1; step < steps; ++step) {
    Pass& pass = plan.passes.emplace_back();
    pass.graph = &draft.graphs().from_draft;
    for (const int row : kept) {
      pass.outputs.push_back(static_cast<int32_t>(pass.tokens.size()));
      pass.tokens.push_back(token_at(batch, row + step));
      pass.positions.push_back(batch.position_ids[row] + step);
    }
    pass.sees = [starts, kept](const Node& attention, int row, size_t source) {
      return source == 0 ? context(attention, starts[kept[row]], kept[row] + 1)
                         : Range{row, row + 1};
    };
  }
  return plan;
}

TrainingBatchPlan plan_dflash(const TrainableDraft& draft, const PackedBatch& batch,
                              int most_anchors, Random random) {
  const DraftConfig& config = draft.config();
  const int size = config.block_size;
  const int first_slot = size - config.speculative_tokens;
  const std::vector<int> anchors = choose_anchors(batch, size, most_anchors, random);

  TrainingBatchPlan plan{&batch, {pass_over_batch(draft, batch)}, {}, {}};
  Pass& blocks = plan.passes.emplace_back();
  blocks.graph = &draft.graphs().from_draft;
  for (const int anchor : anchors) {
    plan.draft_starts.push_back(static_cast<int>(plan.predictions.size()));
    for (int slot = 0; slot < size; ++slot) {
      if (slot >= first_slot && batch.has_loss(anchor + slot)) {
        const int depth = slot - first_slot;
        plan.predictions.push_back(
            {1, static_cast<int>(blocks.outputs.size()), anchor + depth, depth});
        blocks.outputs.push_back(static_cast<int32_t>(blocks.tokens.size()));
      }
      blocks.tokens.push_back(slot == 0 ? batch.input_ids[anchor] : config.mask_token);
      blocks.positions.push_back(batch.position_ids[anchor] + slot);
    }
  }
  blocks.sees = [starts = document_starts(batch), anchors, size](const Node& attention, int row,
                                                                 size_t source) {
    const int anchor = anchors[row / size];
    if (source == 0) return context(attention, starts[anchor], anchor);
    const int first = row / size * size;
    return Range{first, attention.mask == TANDEM_MASK_CAUSAL_BLOCK ? row + 1 : first + size};
  };
  return plan;
}

}  // namespace tandem::train

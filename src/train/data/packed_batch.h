#pragma once

#include <vector>

#include "base/token.h"
#include "train/matrix.h"

namespace tandem::train {

// Documents packed end to end, with speculators' names for the fields. The padding is only counted,
// not stored.
struct PackedBatch {
  Matrix hidden_states;                // [rows, taps × hidden size]
  Matrix verifier_last_hidden_states;  // [rows, hidden size], before the final norm.
  std::vector<TokenId> input_ids;
  std::vector<uint8_t> loss_mask;
  std::vector<int32_t> position_ids;
  std::vector<int32_t> document_ids;
  int total_seq_len = 0;  // This includes the padding.

  [[nodiscard]] int rows() const { return static_cast<int>(input_ids.size()); }
  [[nodiscard]] bool has_loss(int row) const { return row < rows() && loss_mask[row] != 0; }
};

}  // namespace tandem::train

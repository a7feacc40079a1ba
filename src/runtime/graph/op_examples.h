#pragma once

#include "runtime/graph/recorder.h"
#include "runtime/graph/state_layout.h"
#include "runtime/packs/synthetic_weights.h"

namespace tandem {

// Holds what an op's example needs to record itself. The self-test chains the examples into one
// model, so each takes and returns a value of kWidth columns.
struct OpExample {
  static constexpr int kWidth = 32;
  static constexpr int kVocabulary = kWidth;  // One matrix then serves both embed and linear.
  static constexpr int kPositions = (TANDEM_SPAN_PAGES + 1) * kPagePositions;

  Recorder& g;
  SyntheticWeights& make;
  StateLayout& state;

  Linear linear(DType type, int rows, int columns);
  Norm norm(int width);
};

Value linear_example(OpExample& example, Value x);
Value attention_example(OpExample& example, Value x);
// Only the standard packs have to offer what these two record.
Value affine_example(OpExample& example, Value x);
Value rotated_example(OpExample& example, Value x);
Value concatenate_example(OpExample& example, Value x);
// An image does not mix with rows, so this example offers its result as the hidden states.
Value convolve_example(OpExample& example, Value x);
Value scale_example(OpExample& example, Value x);
Value experts_example(OpExample& example, Value x);
Value delta_rule_example(OpExample& example, Value x);
Value causal_convolve_example(OpExample& example, Value x);
Value selective_scan_example(OpExample& example, Value x);
Value sparse_attention_example(OpExample& example, Value x);
Value sum_example(OpExample& example, Value x);
Value insert_example(OpExample& example, Value x);

}  // namespace tandem

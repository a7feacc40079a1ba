#pragma once

#include <array>
#include <cstdint>

#include "formats/model_config.h"

namespace tandem {

// What a step does, in the units that its time is about linear in.
struct StepWork {
  int64_t rows = 0;
  int64_t outputs = 0;      // Rows that want logits.
  int64_t prompt_keys = 0;  // Attended to by rows of prompts, which share their reads...
  int64_t decode_keys = 0;  // ...and by lone rows, which wait for memory.

  void add_decode(int position);
  void add_prompt(int position, int tokens, int wanted_outputs);
};

// Estimates how long a step takes on this machine. It starts from the model's size and nominal
// speeds, and follows the steps that it is shown.
class StepCost {
 public:
  StepCost(const ModelConfig& config, uint64_t weight_bytes, int64_t page_bytes, int threads);

  [[nodiscard]] double seconds(const StepWork& work) const;
  // A step of many rows reads every expert, where one token reads only its own.
  [[nodiscard]] double seconds_to_read_all_weights() const { return seconds({}) / active_share_; }
  void learn(const StepWork& work, double measured_seconds);

  // Twice the most rows in a step that it did not underestimate. Small steps alone cannot tell what
  // a row costs, so beyond this an estimate may be far too low.
  [[nodiscard]] int trusted_rows() const { return trusted_rows_; }

 private:
  using Terms = std::array<double, 5>;  // The step itself, and then as in StepWork.

  [[nodiscard]] Terms terms(const StepWork& work) const;

  Terms unit_seconds_;
  double active_share_;  // Of the weights, for one token.
  int trusted_rows_ = 4;
};

}  // namespace tandem

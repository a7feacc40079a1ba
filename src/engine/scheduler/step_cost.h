#pragma once

#include <array>
#include <cstdint>

#include "runtime/graph/graph.h"

namespace tandem {

// Describes a step's work, in units that its time is roughly linear in.
struct StepWork {
  int64_t rows = 0;
  int64_t outputs = 0;      // Rows that want logits.
  int64_t prompt_keys = 0;  // Keys that prefill rows attend to. Those rows share their reads.
  int64_t decode_keys = 0;  // Keys that decode rows attend to, limited by memory bandwidth.

  void add_decode(int position);
  void add_prompt(int position, int tokens, int wanted_outputs);
};

// A model's work, summed over the ops of its graph.
struct ModelCost {
  static ModelCost of(const Graph& graph);

  double weight_bytes = 0;
  double active_weight_bytes = 0;  // One token reads only its own experts.
  double row_operations = 0;
  double output_operations = 0;  // Operations for each row that wants logits.
  double key_operations = 0;     // Operations for each key that a row attends to.
  double expert_share = 1;       // The share of a layer's experts that one token uses.
};

// Estimates how long a step takes on this machine. It starts from the model's size and nominal
// speeds, and learns from measured steps.
class StepCost {
 public:
  StepCost(const ModelCost& model, int64_t page_bytes, int threads);

  [[nodiscard]] double seconds(const StepWork& work) const;
  // A step of many rows reads every expert, where one token reads only its own.
  [[nodiscard]] double seconds_to_read_all_weights() const { return seconds({}) / active_share_; }
  void learn(const StepWork& work, double measured_seconds);

  // Returns twice the rows of the largest step that was not underestimated. Small steps do not show
  // what a row costs, so an estimate for more rows than this may be far too low.
  [[nodiscard]] int trusted_rows() const { return trusted_rows_; }

 private:
  using Terms = std::array<double, 5>;  // Reading the weights, then StepWork's fields in order.

  [[nodiscard]] Terms terms(const StepWork& work) const;

  Terms unit_seconds_;
  double active_share_;  // The share of the weights that one token reads.
  double expert_share_;
  int trusted_rows_ = 4;
};

}  // namespace tandem

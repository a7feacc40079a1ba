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
  int64_t decode_rows = 0;  // Those of streams and their draft tokens, which all want logits.

  void add_decode(int position);
  void add_draft_tokens(int position, int tokens);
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
  // A step's first few decode rows are multiplied while the weights arrive, so they cost less.
  static constexpr int64_t kFirstRows = 8;

  StepCost(const ModelCost& model, int64_t page_bytes, int threads);

  [[nodiscard]] double seconds(const StepWork& work) const;
  // Returns how much more a decode row costs if it is not among those first ones.
  [[nodiscard]] double later_row_surcharge() const;
  // A step of many rows reads every expert, where one token reads only its own.
  [[nodiscard]] double seconds_to_read_all_weights() const { return seconds({}) / active_share_; }
  void learn(const StepWork& work, double measured_seconds);

  // Returns twice the rows of the largest step that was not underestimated. Small steps do not show
  // what a row costs, so an estimate for more rows than this may be far too low.
  [[nodiscard]] int trusted_rows() const { return trusted_rows_; }

 private:
  // Reading the weights, StepWork's first four fields, and then the first few decode rows.
  using Terms = std::array<double, 6>;

  [[nodiscard]] Terms units_of(const StepWork& work) const;
  [[nodiscard]] double seconds_for(const Terms& units) const;

  Terms unit_seconds_;
  Terms usual_units_{};  // The work that recent steps did in a second.
  double active_share_;  // The share of the weights that one token reads.
  double expert_share_;
  int trusted_rows_ = 4;
};

}  // namespace tandem

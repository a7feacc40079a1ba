#pragma once

#include "models/builder/model_builder.h"

namespace tandem {

struct ExpertsConfig {
  int count = 0;
  int used = 0;            // Each token uses this many.
  int size = 0;            // The width within one expert.
  bool normalized = true;  // The shares of the experts that a token uses add up to 1.
  tandem_activation activation = TANDEM_SILU;
  float limit = 0;       // See TANDEM_CAPPED. 0 is none.
  Bias bias = Bias::no;  // This covers the router and the experts alike.
  Name router{"mlp.gate", "ffn_gate_inp"};
  std::string_view transformers_prefix = "mlp.experts.";
  // transformers has each matrix as [inputs, outputs], with the gate's and up's outputs in turn.
  bool transposed_and_interleaved = false;
};

// config.json's keys and defaults for the experts. A size without a default is required.
struct ExpertsDefaults {
  int count = 0;
  int used = 0;
  int size = 0;
  std::string_view used_key = "num_experts_per_tok";
  std::string_view size_key = "moe_intermediate_size";
};

ExpertsConfig read_experts(Config& config, const TransformerConfig& c,
                           const ExpertsDefaults& defaults);

// Chooses each row's experts. `factors`, if given, scales each expert's share.
Value route(const Scope& layer, const ExpertsConfig& e, Value x, const Vector* factors = nullptr);

// Sums the chosen experts' gated MLPs of `h`. Their tensors may be stacked, or one for each expert.
Value experts(const Scope& layer, const ExpertsConfig& e, Value h, Value routes);

}  // namespace tandem

#pragma once

#include "models/builder/model_builder.h"

namespace tandem {

inline constexpr MlpNames kSharedExpertNames{{"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
                                             {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
                                             {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
                                             {"mlp.shared_expert.gate_up_proj", "ffn_up_shexp"}};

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
  bool may_be_transposed = false;  // Some files have [inputs, outputs], which the shapes tell.
  bool gated = true;               // Otherwise each expert is a plain MLP.
  // Each expert's share is a sigmoid and not a part of a softmax. See TANDEM_OP_ROUTE.
  bool sigmoid = false;
  bool has_choice_biases = false;
  float share_scale = 1;
  float share_epsilon = 0;
  float router_cap = 0;
  int groups = 1;  // A token's experts all lie in the best `kept_groups` of this many.
  int kept_groups = 1;
  int shared_size = 0;  // Above 0, every token also passes an MLP of this width.
};

// config.json's keys and defaults for the experts. A size without a default is required.
struct ExpertsDefaults {
  int count = 0;
  int used = 0;
  int size = 0;
  std::string_view used_key = "num_experts_per_tok";
  Key size_key{"moe_intermediate_size", "expert_feed_forward_length"};
  std::string_view count_key = "num_experts";
  // A sigmoid router's files say whether its shares are normalised, and by what they are scaled.
  bool sigmoid = false;
  std::string_view scale_key = "routed_scaling_factor";
  double scale = 1;
  int groups = 0;  // Above 0, the model may choose groups of experts first.
  int kept_groups = 0;
};

// For the models whose experts are as wide as their files say that an MLP is.
inline constexpr Key kMlpSizeKey{"intermediate_size", "feed_forward_length"};

ExpertsConfig read_experts(Config& config, const TransformerConfig& c,
                           const ExpertsDefaults& defaults);

// Says which layers have a plain MLP in place of experts. By default, the first `usual` do.
std::vector<bool> read_dense_layers(Config& config, int layers, int usual);

// Lets the layers that predict further tokens go unused. They follow the model's own.
void skip_prediction_layers(ModelBuilder& m, int layers);

// Gives transformers' many names for a mixture's tensors those that ExpertsConfig expects.
void unify_expert_names(ModelBuilder& m);

// Records the router, the chosen experts and the shared one, if there is one.
Value mixture(const Scope& layer, const ExpertsConfig& e, Value h);
Value shared_expert(const Scope& layer, const ExpertsConfig& e, Value h);

// Chooses each row's experts. `factors`, if given, scales each expert's share.
Value route(const Scope& layer, const ExpertsConfig& e, Value x, const Vector* factors = nullptr);

// Sums the chosen experts' gated MLPs of `h`. Their tensors may be stacked, or one for each expert.
Value experts(const Scope& layer, const ExpertsConfig& e, Value h, Value routes);

}  // namespace tandem

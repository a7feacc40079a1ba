#pragma once

#include "models/builder/model_builder.h"

namespace tandem {

inline constexpr Bounds kRotaryShare{1e-3, 1};

struct RopeDefaults {
  double base = 10000;
  // Above 0, the model may turn only a part of each head, and this share by default. It may also
  // have positions in several dimensions, which for text come to plain ones.
  double share = 0;
  bool has_own_scaling = false;  // The model reads its scaling itself.
  bool scales_queries = false;   // The model reads llama_4_scaling_beta.
  bool has_axes = false;         // It turns all of each head, by positions in several dimensions.
  bool scales_scores = false;    // The model applies YaRN's mscale_all_dim to whole scores.
};

Rope read_rope(Config& config, const TransformerConfig& c, const RopeDefaults& defaults);

// The object of config.json that holds the settings of a model's one RoPE.
JsonValue rope_settings(Config& config);

// A model with a RoPE for each kind of layer keeps these apart in its files.
struct TwoRopes {
  Rope full;
  Rope sliding;
};
struct TwoRopesDefaults {
  RopeDefaults full;
  RopeDefaults sliding;
  // Older files have the bases under these keys.
  std::string_view full_base_key = "rope_theta";
  std::string_view sliding_base_key = "rope_theta";
};
TwoRopes read_two_ropes(Config& config, const TransformerConfig& c,
                        const TwoRopesDefaults& defaults);

// These three read one object of config.json.
JsonValue rope_type(const JsonValue& rope);
RopeScaling read_rope_scaling(Config& config, const JsonValue& rope, int context_length);
void refuse_rope_variants(const JsonValue& rope, const RopeDefaults& allowed);

// Records the cosines and sines of each row's position, for all the layers that have this RoPE.
// A GGUF file may scale the frequencies by a tensor, which `scalable` lets apply.
Value rope_table(ModelBuilder& m, const Rope& rope, bool scalable = true);
// Works like that, by a row's first coordinate in place of its position.
Value rope_table_by_coordinate(ModelBuilder& m, const Rope& rope, bool scalable);

// M-RoPE gives each frequency to one of a token's three coordinates: time, row or column.
struct RopeAxes {
  std::array<int, 3> sections;  // How many frequencies each has, unless the model's files say.
  bool interleaved;             // The axes take turns. Otherwise each has one run of frequencies.
};
Value rope_table(ModelBuilder& m, const Rope& rope, RopeAxes axes);

// Divides each frequency by its value in a GGUF file's tensor.
void divide_frequencies(ModelBuilder& m, std::string_view tensor, std::span<float> frequencies);

}  // namespace tandem

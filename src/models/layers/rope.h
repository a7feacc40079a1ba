#pragma once

#include "models/builder/model_builder.h"

namespace tandem {

inline constexpr Bounds kRotaryShare{1e-3, 1};

struct RopeDefaults {
  double base = 10000;
  // Above 0, the model may turn only a part of each head, and this share by default. It may also
  // have positions in several dimensions, which for text come to plain ones.
  double share = 0;
};

Rope read_rope(Config& config, const TransformerConfig& c, const RopeDefaults& defaults);

// These three read one object of config.json, for a model that has a RoPE for each kind of layer.
JsonValue rope_type(const JsonValue& rope);
RopeScaling read_rope_scaling(Config& config, const JsonValue& rope, int context_length);
void refuse_rope_variants(const JsonValue& rope, bool may_be_partial, bool may_have_sections);

// Records the cosines and sines of each row's position, for all the layers that have this RoPE.
// A GGUF file may scale the frequencies by a tensor, which `scalable` lets apply.
Value rope_table(ModelBuilder& m, const Rope& rope, bool scalable = true);

}  // namespace tandem

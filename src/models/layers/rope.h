#pragma once

#include <vector>

#include "formats/model_config.h"

namespace tandem {

struct Rope {
  int dimensions;
  double base;
  RopeScaling scaling;
  double turning_share = 1;
};

// Whether the layer takes ModelConfig::window_rope_base.
bool has_window_rope(const ModelConfig& config, int layer);
Rope rope_of(const ModelConfig& config, int layer);

// Radians per position for each of a head's pairs, after scaling.
std::vector<float> rope_frequencies(const Rope& rope);

// What cosines and sines are multiplied by.
float rope_amplitude(const RopeScaling& scaling);

}  // namespace tandem

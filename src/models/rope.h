#pragma once

#include <vector>

#include "formats/model_config.h"

namespace tandem {

// Radians per position for each of a head's pairs, after scaling.
std::vector<float> rope_frequencies(const ModelConfig& config);

// What cosines and sines are multiplied by.
float rope_amplitude(const RopeScaling& scaling);

}  // namespace tandem

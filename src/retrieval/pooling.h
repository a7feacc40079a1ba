#pragma once

#include <span>
#include <vector>

#include "models/encoder/encoder_config.h"
#include "runtime/exec/batch.h"

namespace tandem::retrieval {

// The tokens of a text whose hidden states its vector needs.
struct TokenRange {
  int first;
  int count;
};
TokenRange tokens_to_pool(const EncoderConfig& config, int length);

// Pools those tokens' states, and concatenates one vector for each pooling mode.
std::vector<float> pool(const EncoderConfig& config, const Rows& states);

// Scales a vector to length 1, unless it is zero.
void normalize(std::span<float> vector);

}  // namespace tandem::retrieval

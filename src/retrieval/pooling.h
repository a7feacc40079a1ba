#pragma once

#include <span>
#include <vector>

#include "formats/model_config.h"
#include "runtime/exec/batch.h"

namespace tandem::retrieval {

// The tokens of a text whose hidden states its vector needs.
struct TokenRange {
  int first;
  int count;
};
TokenRange tokens_to_pool(const EncoderConfig& config, int length);

// One vector for each way to pool, side by side, from the states of those tokens.
std::vector<float> pool(const EncoderConfig& config, const Rows& states);

// Brings a vector to length 1, unless it has none.
void normalize(std::span<float> vector);

}  // namespace tandem::retrieval

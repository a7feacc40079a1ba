#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace tandem {

// How RoPE's frequencies are stretched. A GGUF file may instead carry one divisor per frequency,
// as the tensor "rope_freqs.weight".
struct RopeScaling {
  enum class Kind : uint8_t { none, linear, llama3, yarn };
  Kind kind = Kind::none;
  double factor = 1;
  int64_t original_context = 0;  // llama3 and yarn
  double low_freq_factor = 1;    // llama3
  double high_freq_factor = 4;   // llama3
  double beta_fast = 32;         // yarn
  double beta_slow = 1;          // yarn
  bool truncate = true;          // yarn: the ramp starts and ends on whole dimensions.
  // yarn: multiplies cos and sin. Empty means 0.1 ln(factor) + 1.
  std::optional<double> attention_factor = std::nullopt;
  float score_slope = 0;  // yarn: a model may multiply its scores by (1 + this * ln(factor))^2.
};

// The settings of rotary position embeddings.
struct Rope {
  int dimensions = 0;  // How many of a head's values turn. It is even.
  double base = 0;
  RopeScaling scaling;
  double turning_share = 1;  // The share of the pairs that turn. The others have the frequency 0.
};

// Radians per position for each of a head's pairs, after scaling.
std::vector<float> rope_frequencies(const Rope& rope);

// The factor by which cosines and sines are multiplied.
float rope_amplitude(const RopeScaling& scaling);

}  // namespace tandem

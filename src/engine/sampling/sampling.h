#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "models/generation_defaults.h"

namespace tandem {

// Says how tokens are sampled. Biases and penalties apply first, then the temperature, top-k, top-p
// and min-p.
struct Sampling {
  double temperature = 1;  // 0 takes the likeliest token.
  int64_t top_k = 0;       // 0 or -1 keeps them all.
  double top_p = 1;
  double min_p = 0;
  double repetition_penalty = 1;  // Scales the logit of each token in the prompt or the output.
  double presence_penalty = 0;    // Subtracted from the logit of each token in the output.
  double frequency_penalty = 0;   // Subtracted once for each time that the token is in the output.
  std::map<TokenId, float> logit_bias{};  // Added to the logits; each from -100 to 100.
  uint64_t seed = 0;
  int choice = 0;  // The index among a request's `n` choices.

  // Throws a RequestError that names the first setting out of its range.
  void check() const;
};

// Holds the settings that a request gives explicitly.
struct SamplingRequest {
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> repetition_penalty;
  std::optional<double> presence_penalty;
  std::optional<double> frequency_penalty;
  std::optional<int64_t> seed;

  // Each setting comes from the request, else from the model, else from Sampling's own default. If
  // neither gives any sampling setting, decoding is greedy, as in transformers. An absent seed is
  // chosen at random. The result is checked.
  [[nodiscard]] Sampling resolve(const GenerationDefaults& model) const;
};

}  // namespace tandem

#pragma once

#include "engine/engine.h"

namespace tandem {

// Each measure is a mean over the scored tokens.
struct Quality {
  int64_t tokens = 0;
  double perplexity = 0;
  double reference_perplexity = 0;
  double kl = 0;    // KL(reference || candidate), in nats.
  double top1 = 0;  // How often both models have the same likeliest token.
};

// A window needs a first half, a token to read and a token to predict.
inline constexpr int kShortestWindow = 3;

struct QualityText {
  std::span<const TokenId> tokens;
  std::vector<TokenId> prefix;  // BOS, if every window has to start with it.
  int window = 0;               // Includes the prefix.
};

// Cuts the text into windows, and scores the second half of each, where tokens have enough context.
// llama.cpp's perplexity tool scores the same positions. `progress` gets the fraction done.
std::vector<Quality> measure_quality(const std::vector<Engine*>& candidates, Engine& reference,
                                     const QualityText& text,
                                     const std::function<void(double)>& progress);

}  // namespace tandem

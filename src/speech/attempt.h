#pragma once

#include "engine/sampling/sampler.h"
#include "speech/vocabulary.h"

namespace tandem::speech {

// One try at the text of a window. Its tokens are segments, each between two timestamps.
class Attempt {
 public:
  // `vocabulary` outlives it.
  Attempt(const Vocabulary& vocabulary, double temperature, uint64_t seed, int most_tokens);

  void add_token(std::span<const float> logits);

  [[nodiscard]] bool is_done() const { return has_ended_ || std::ssize(tokens_) == most_tokens_; }
  [[nodiscard]] const std::vector<TokenId>& tokens() const {
    return tokens_;
  }  // Without the end token.
  [[nodiscard]] double temperature() const { return temperature_; }
  [[nodiscard]] double mean_logprob() const {
    return logprob_ / static_cast<double>(tokens_.size() + 1);
  }
  // A text that repeats itself has a high one.
  [[nodiscard]] double compression_ratio() const;

 private:
  void apply_rules(std::span<float> logits) const;

  const Vocabulary& vocabulary_;
  double temperature_;
  Sampler sampler_;
  int most_tokens_;
  std::vector<TokenId> tokens_;
  double logprob_ = 0;
  bool has_ended_ = false;
};

}  // namespace tandem::speech

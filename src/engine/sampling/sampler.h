#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "base/token.h"
#include "engine/sampling/sampling.h"

namespace tandem {

// Returns standard Gumbel noise that depends only on the arguments.
double gumbel_noise(uint64_t seed, int choice, int64_t position, TokenId token);

// Chooses one sequence's tokens. A draw is the allowed token with the largest
// logit / temperature + gumbel_noise(), so it depends on no earlier draw and on no other sequence.
// Ties in a ranking go to the lower id. The vocabulary is never sorted.
class Sampler {
 public:
  // This is finite, since a logit that is not finite counts as a fault of the model.
  static constexpr float kBannedLogit = -1e30F;

  Sampler(const Sampling& settings, std::span<const TokenId> prompt);

  // Samples the token for the next output position. It is never one of `banned`.
  [[nodiscard]] TokenId draw(std::span<const float> logits, std::span<const TokenId> banned = {});

  // Returns what draw() would after `earlier` had been accepted. Draft models sample with this, so
  // that they get the same noise as the target.
  [[nodiscard]] TokenId draw_after(std::span<const TokenId> earlier, std::span<const float> logits,
                                   std::span<const TokenId> banned) const;

  [[nodiscard]] bool greedy() const;
  [[nodiscard]] bool takes_likeliest() const {
    return greedy() && !penalizes() && settings_.logit_bias.empty();
  }

  // Counts `token` as output, and moves to the next position.
  void accept(TokenId token);

 private:
  struct Candidate {
    float logit;
    TokenId token;
    uint64_t mass;  // Fixed point keeps sums independent of their order.
  };

  [[nodiscard]] bool penalizes() const;
  std::span<const float> adjusted(std::span<const float> logits, std::span<const TokenId> banned);
  void keep_top_k(std::span<const float> logits, float largest) const;
  void keep_top_p(float largest) const;

  Sampling settings_;
  int64_t position_ = 0;
  std::unordered_map<TokenId, int> output_counts_;  // 0 for a token that is only in the prompt.

  // These are as large as the vocabulary, so there is one for each thread and not each sequence.
  static thread_local std::vector<float> adjusted_;
  static thread_local std::vector<Candidate> candidates_;
};

}  // namespace tandem

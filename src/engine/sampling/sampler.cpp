#include "engine/sampling/sampler.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "base/mix.h"
#include "base/portable_math.h"
#include "engine/logits.h"

namespace tandem {
namespace {

// Below this, dividing by the temperature only finds the largest logit less accurately.
constexpr double kGreedyTemperature = 1e-5;

// No noise makes up for a score this far below the best.
constexpr double kHopelessScore = -64;

uint64_t noise_key(uint64_t seed, int choice, int64_t position) {
  return mix(mix(mix(seed) + choice) + position);
}

double gumbel(uint64_t bits) {
  const double uniform = (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
  return -portable::log(-portable::log(uniform));
}

// Returns an upper bound on gumbel(bits), from -ln u > 1 - u. It saves most tokens two logarithms.
double gumbel_ceiling(uint64_t bits) { return (std::countl_one(bits) + 2) * portable::kLn2; }

constexpr auto kRanksHigher = [](const auto& a, const auto& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
};

}  // namespace

double gumbel_noise(uint64_t seed, int choice, int64_t position, TokenId token) {
  return gumbel(mix(noise_key(seed, choice, position) + token));
}

thread_local std::vector<float> Sampler::adjusted_;
thread_local std::vector<Sampler::Candidate> Sampler::candidates_;

Sampler::Sampler(const Sampling& settings, std::span<const TokenId> prompt) : settings_(settings) {
  if (settings.repetition_penalty == 1) return;
  for (const TokenId token : prompt) output_counts_.emplace(token, 0);
}

void Sampler::accept(TokenId token) {
  ++output_counts_[token];
  ++position_;
}

bool Sampler::greedy() const { return settings_.temperature < kGreedyTemperature; }

bool Sampler::penalizes() const {
  return settings_.repetition_penalty != 1 || settings_.presence_penalty != 0 ||
         settings_.frequency_penalty != 0;
}

TokenId Sampler::draw_after(std::span<const TokenId> earlier, std::span<const float> logits,
                            std::span<const TokenId> banned) const {
  Sampler ahead(settings_, {});
  ahead.position_ = position_;
  if (penalizes()) ahead.output_counts_ = output_counts_;
  for (const TokenId token : earlier) ahead.accept(token);
  return ahead.draw(logits, banned);
}

std::span<const float> Sampler::adjusted(std::span<const float> logits,
                                         std::span<const TokenId> banned) {
  if (!penalizes() && settings_.logit_bias.empty() && banned.empty()) return logits;
  adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [token, bias] : settings_.logit_bias) adjusted_[token] += bias;
  const auto repetition = static_cast<float>(settings_.repetition_penalty);
  for (const auto& [token, count] : output_counts_) {
    float& logit = adjusted_[token];
    logit = logit > 0 ? logit / repetition : logit * repetition;
    if (count == 0) continue;
    logit -= static_cast<float>(settings_.presence_penalty + settings_.frequency_penalty * count);
  }
  for (const TokenId token : banned) {
    if (token >= 0 && token < std::ssize(adjusted_)) adjusted_[token] = kBannedLogit;
  }
  return adjusted_;
}

void Sampler::keep_top_k(std::span<const float> logits, float largest) const {
  const size_t k =
      settings_.top_k > 0 ? std::min<size_t>(settings_.top_k, logits.size()) : logits.size();
  float bar = largest > kBannedLogit ? kBannedLogit : -std::numeric_limits<float>::infinity();
  const auto cut = [&] {
    const auto last = candidates_.begin() + static_cast<ptrdiff_t>(k - 1);
    std::ranges::nth_element(candidates_, last, kRanksHigher);
    bar = last->logit;
    candidates_.resize(k);
  };
  candidates_.clear();
  for (size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] <= bar) continue;
    candidates_.push_back({logits[token], static_cast<TokenId>(token), 0});
    if (candidates_.size() == 2 * k) cut();
  }
  if (candidates_.size() > k) cut();
}

// Keeps the fewest top candidates whose mass reaches top_p of the whole.
void Sampler::keep_top_p(float largest) const {
  const auto sharpness = static_cast<float>(1 / settings_.temperature);
  uint64_t total = 0;
  for (Candidate& candidate : candidates_) {
    const float weight = portable::exp_below_zero((candidate.logit - largest) * sharpness);
    candidate.mass = static_cast<int64_t>(weight * 0x1p36F);
    total += candidate.mass;
  }
  auto needed = static_cast<uint64_t>(settings_.top_p * static_cast<double>(total));

  // Tokens this light cannot be kept: together they weigh less than the part to be cut.
  const uint64_t light = (total - std::min(needed, total)) / candidates_.size();
  std::erase_if(candidates_, [&](const Candidate& candidate) { return candidate.mass < light; });

  // Everything before `first` is kept, and the last token to keep lies before `last`.
  auto first = candidates_.begin();
  auto last = candidates_.end();
  while (last - first > 1) {
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, kRanksHigher);
    uint64_t upper = 0;
    for (auto candidate = first; candidate != middle; ++candidate) upper += candidate->mass;
    if (upper >= needed) {
      last = middle;
    } else {
      needed -= upper;
      first = middle;
    }
  }
  candidates_.erase(last, candidates_.end());
}

TokenId Sampler::draw(std::span<const float> logits, std::span<const TokenId> banned) {
  logits = adjusted(logits, banned);
  TokenId winner = likeliest(logits);
  if (greedy()) return winner;

  const float largest = logits[winner];
  const double sharpness = 1 / settings_.temperature;
  const double least = settings_.min_p > std::numeric_limits<double>::min()
                           ? std::max(portable::log(settings_.min_p), kHopelessScore)
                           : kHopelessScore;
  const uint64_t key = noise_key(settings_.seed, settings_.choice, position_);
  double best = gumbel(mix(key + winner));
  const auto consider = [&](TokenId token, float logit) {
    const double score = (double{logit} - largest) * sharpness;
    if (score < least) return;
    const uint64_t bits = mix(key + token);
    if (score + gumbel_ceiling(bits) < best) return;
    const double noisy = score + gumbel(bits);
    if (noisy > best || (noisy == best && token < winner)) {
      best = noisy;
      winner = token;
    }
  };

  if (settings_.top_k <= 0 && settings_.top_p == 1) {
    for (size_t token = 0; token < logits.size(); ++token) {
      consider(static_cast<TokenId>(token), logits[token]);
    }
    return winner;
  }
  keep_top_k(logits, largest);
  if (settings_.top_p < 1) keep_top_p(largest);
  for (const Candidate& candidate : candidates_) consider(candidate.token, candidate.logit);
  return winner;
}

}  // namespace tandem

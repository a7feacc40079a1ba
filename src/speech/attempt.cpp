#include "speech/attempt.h"

#include <zlib.h>

#include <algorithm>
#include <ranges>

#include "engine/logits.h"

namespace tandem::speech {

Attempt::Attempt(const Vocabulary& vocabulary, double temperature, uint64_t seed, int most_tokens)
    : vocabulary_(vocabulary),
      temperature_(temperature),
      sampler_({.temperature = temperature, .seed = seed}, {}),
      most_tokens_(most_tokens) {}

void Attempt::add_token(std::span<const float> logits) {
  thread_local std::vector<float> allowed;
  allowed.assign(logits.begin(), logits.end());
  apply_rules(allowed);
  const TokenId token = sampler_.draw(allowed);
  sampler_.accept(token);
  logprob_ += allowed[token] - log_normalizer(allowed);
  has_ended_ = token == vocabulary_.end;
  if (!has_ended_) tokens_.push_back(token);
}

void Attempt::apply_rules(std::span<float> logits) const {
  constexpr int kLatestStart = 50;  // One second.
  const TokenId first = vocabulary_.first_timestamp;
  const auto size = static_cast<TokenId>(logits.size());
  const auto ban = [&](TokenId begin, TokenId end) {
    std::fill(logits.begin() + begin, logits.begin() + end, Sampler::kBannedLogit);
  };
  for (const TokenId token : vocabulary_.suppressed) ban(token, token + 1);
  ban(vocabulary_.end + 1, first);
  if (tokens_.empty()) {
    ban(0, first);
    ban(first + kLatestStart + 1, size);
    return;
  }
  const auto is_timestamp = [&](TokenId token) { return token >= first; };
  const bool has_closed = is_timestamp(tokens_.back()) && tokens_.size() > 1 &&
                          !is_timestamp(tokens_[tokens_.size() - 2]);
  if (has_closed) {
    ban(0, vocabulary_.end);
  } else if (is_timestamp(tokens_.back())) {
    ban(first, size);
  }
  // A segment may start where the last one ended, and has some length.
  ban(first,
      *std::ranges::find_if(tokens_.rbegin(), tokens_.rend(), is_timestamp) + (has_closed ? 0 : 1));
  // The chance of a timestamp is spread over many, so they count together.
  if (log_normalizer(logits.subspan(first)) > logits[likeliest(logits.first(first))]) ban(0, first);
}

double Attempt::compression_ratio() const {
  const std::string text = vocabulary_.text(tokens_);
  std::vector<Bytef> compressed(::compressBound(text.size()));
  uLongf size = compressed.size();
  ::compress(compressed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size());
  return static_cast<double>(text.size()) / static_cast<double>(size);
}

}  // namespace tandem::speech

#include "engine/speculative/draft_chain.h"

#include <algorithm>
#include <utility>

#include "base/portable_math.h"
#include "engine/logits.h"

namespace tandem {
namespace {

struct Guess {
  TokenId token;
  double probability;
};

// Returns what the sequence would sample from a draft model's logits, and then its next choices.
std::vector<Guess> rank_guesses(const Sequence& sequence, std::span<const float> logits,
                                const DraftReading& reading) {
  if (reading.vocabulary.empty())
    logits = logits.first(std::min<size_t>(logits.size(), reading.vocab_size));
  const auto token_at = [&](size_t index) {
    return reading.vocabulary.empty() ? static_cast<TokenId>(index) : reading.vocabulary[index];
  };
  const TokenId best = likeliest(logits);  // It throws unless they are finite.
  const auto probability = [normalizer = log_normalizer(logits)](float logit) {
    return portable::exp(std::max(-20.0, logit - normalizer));
  };
  std::vector<Guess> guesses;
  if (sequence.takes_likeliest()) {
    for (const TokenId index : reading.wants_branches ? likeliest(logits, 3) : std::vector{best})
      guesses.push_back({token_at(index), probability(logits[index])});
    return guesses;
  }
  static thread_local std::vector<float> spread;
  spread.assign(reading.vocab_size, Sampler::kBannedLogit);
  for (size_t index = 0; index < logits.size(); ++index) spread[token_at(index)] = logits[index];
  // A draw costs far more than a ranking, so there is only one runner-up.
  while (std::ssize(guesses) < (reading.wants_branches ? 2 : 1)) {
    const TokenId token = sequence.foresee(spread);
    guesses.push_back({token, probability(std::exchange(spread[token], Sampler::kBannedLogit))});
  }
  return guesses;
}

}  // namespace

void drop_forbidden_drafts(Sequence& sequence) {
  if (!sequence.matcher) return;
  sequence.drafted.keep(sequence.matcher->count_allowed(sequence.drafted.tokens()));
}

void draft_forced_text(Sequence& sequence, int most) {
  if (!sequence.matcher) return;
  drop_forbidden_drafts(sequence);
  const std::vector<TokenId> forced = sequence.matcher->forced_tokens(most);
  if (std::ssize(forced) <= sequence.drafted.count()) return;
  sequence.drafted.keep(0);
  for (const TokenId& token : forced) {
    sequence.drafted.add(token,
                         Acceptance::forced_kind(&token == &forced.back(), sequence.greedy()));
  }
}

void weigh_in_draft_model(Sequence& sequence, std::span<const float> logits,
                          const DraftReading& reading, const Acceptance& acceptance) {
  DraftTokens& drafted = sequence.drafted;
  const std::vector<Guess> guesses = rank_guesses(sequence, logits, reading);
  const TokenId token = guesses.front().token;
  const auto kind_as = [&](DraftSource source) {
    return Acceptance::model_kind(source, guesses.front().probability, sequence.greedy());
  };
  const int depth = drafted.modelled++;
  const TokenId suggested = depth < drafted.count() ? drafted.tokens()[depth] : -1;
  if (suggested < 0) {
    drafted.add(token, kind_as(DraftSource::model));
  } else if (Acceptance::source_of(drafted.kinds[depth]) == DraftSource::forced) {
    return;
  } else if (token == suggested) {
    drafted.kinds[depth] = kind_as(DraftSource::agreed);
  } else {
    Branch loser{depth, token, kind_as(DraftSource::disputed_model)};
    drafted.kinds[depth] = Acceptance::disputed(drafted.kinds[depth]);
    if (acceptance.chance(loser.kind) > acceptance.chance(drafted.kinds[depth])) {
      drafted.keep(depth + 1);
      std::swap(drafted.rows.back(), loser.token);
      std::swap(drafted.kinds.back(), loser.kind);
    }
    drafted.branches.push_back(std::move(loser));
  }
  for (const auto& [other, probability] : guesses) {
    if (other == token || other == suggested) continue;
    drafted.branches.push_back(
        {depth, other,
         Acceptance::model_kind(DraftSource::runner_up, probability, sequence.greedy())});
  }
}

}  // namespace tandem

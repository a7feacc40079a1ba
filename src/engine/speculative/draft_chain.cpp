#include "engine/speculative/draft_chain.h"

#include <algorithm>

#include "base/portable_math.h"
#include "engine/logits.h"

namespace tandem {
namespace {

constexpr int kCandidates = 3;

// A draft model's logits for one place.
class DraftLogits {
 public:
  DraftLogits(std::span<const float> logits, std::span<const TokenId> vocabulary, int vocab_size)
      : logits_(vocabulary.empty() ? logits.first(std::min<size_t>(logits.size(), vocab_size))
                                   : logits),
        vocabulary_(vocabulary),
        vocab_size_(vocab_size),
        likeliest_(likeliest(logits_)),
        normalizer_(log_normalizer(logits_)) {}

  [[nodiscard]] TokenId token_at(size_t index) const {
    return vocabulary_.empty() ? static_cast<TokenId>(index) : vocabulary_[index];
  }

  [[nodiscard]] double probability(float logit) const {
    return portable::exp(std::max(-20.0, logit - normalizer_));
  }

  // Returns what the sequence would sample from them, and its probability.
  [[nodiscard]] std::pair<TokenId, double> draw(const Sequence& sequence) const {
    if (sequence.takes_likeliest()) return {token_at(likeliest_), probability(logits_[likeliest_])};
    static thread_local std::vector<float> spread;
    spread.assign(vocab_size_, Sampler::kBannedLogit);
    for (size_t index = 0; index < logits_.size(); ++index)
      spread[token_at(index)] = logits_[index];
    const TokenId token = sequence.foresee(spread);
    return {token, probability(spread[token])};
  }

  [[nodiscard]] std::span<const float> logits() const { return logits_; }

 private:
  std::span<const float> logits_;
  std::span<const TokenId> vocabulary_;
  int vocab_size_;
  TokenId likeliest_;
  double normalizer_;
};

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
                          std::span<const TokenId> vocabulary, int vocab_size,
                          const Acceptance& acceptance) {
  DraftTokens& drafted = sequence.drafted;
  const DraftLogits own(logits, vocabulary, vocab_size);
  const auto [token, probability] = own.draw(sequence);
  const auto kind_as = [&, chosen = probability](DraftSource source) {
    return Acceptance::model_kind(source, chosen, sequence.greedy());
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
  for (const TokenId index : likeliest(own.logits(), kCandidates)) {
    const TokenId other = own.token_at(index);
    if (other == token || other == suggested) continue;
    drafted.branches.push_back(
        {depth, other,
         Acceptance::model_kind(DraftSource::runner_up, own.probability(own.logits()[index]),
                                sequence.greedy())});
  }
}

}  // namespace tandem

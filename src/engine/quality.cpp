#include "engine/quality.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "engine/logits.h"

namespace tandem {
namespace {

// Adds one position to the sums, where the perplexities are still negative log-likelihoods.
void add_position(Quality& sums, std::span<const float> candidate, std::span<const float> reference,
                  TokenId next) {
  const double candidate_log = log_normalizer(candidate);
  const double reference_log = log_normalizer(reference);
  // Normalise again in double: the error of the float exp would swamp a small divergence.
  double candidate_total = 0;
  double reference_total = 0;
  double weighted = 0;
  for (size_t token = 0; token < reference.size(); ++token) {
    const double p = reference[token] - reference_log;
    const double q = candidate[token] - candidate_log;
    const double probability = std::exp(p);
    reference_total += probability;
    candidate_total += std::exp(q);
    weighted += probability * (p - q);
  }
  ++sums.tokens;
  sums.perplexity += candidate_log - candidate[next];
  sums.reference_perplexity += reference_log - reference[next];
  sums.kl += weighted / reference_total + std::log(candidate_total / reference_total);
  sums.top1 += likeliest(candidate) == likeliest(reference) ? 1 : 0;
}

}  // namespace

std::vector<Quality> measure_quality(const std::vector<Engine*>& candidates, Engine& reference,
                                     const QualityText& text,
                                     const std::function<void(double)>& progress) {
  const size_t vocabulary = reference.model().info().vocab_size;
  for (const Engine* candidate : candidates) {
    if (std::cmp_equal(candidate->model().info().vocab_size, vocabulary)) continue;
    fail("the model has {} tokens and the reference has {}. Compare two forms of one model.",
         candidate->model().info().vocab_size, vocabulary);
  }
  if (text.window < kShortestWindow) fail("a window of {} tokens is too short.", text.window);

  std::vector<Quality> results(candidates.size());
  std::vector<float> expected;
  const size_t stride = text.window - text.prefix.size();
  for (size_t start = 0; start < text.tokens.size(); start += stride) {
    const auto piece = text.tokens.subspan(start, std::min(stride, text.tokens.size() - start));
    std::vector<TokenId> window = text.prefix;
    window.insert(window.end(), piece.begin(), piece.end());
    if (std::ssize(window) < kShortestWindow) break;

    const int first = static_cast<int>(window.size() / 2);
    expected.clear();
    reference.score(window, first, [&](int /*index*/, std::span<const float> logits) {
      expected.insert(expected.end(), logits.begin(), logits.end());
    });
    for (size_t i = 0; i < candidates.size(); ++i) {
      candidates[i]->score(window, first, [&](int index, std::span<const float> logits) {
        if (index + 1 == std::ssize(window)) return;
        add_position(results[i], logits,
                     std::span(expected).subspan((index - first) * vocabulary, vocabulary),
                     window[index + 1]);
      });
    }
    progress(static_cast<double>(start + piece.size()) / static_cast<double>(text.tokens.size()));
  }
  for (Quality& sums : results) {
    if (sums.tokens == 0) {
      fail("the text has {} tokens, too few to score. Give a longer one.", text.tokens.size());
    }
    const auto count = static_cast<double>(sums.tokens);
    sums = {sums.tokens, std::exp(sums.perplexity / count),
            std::exp(sums.reference_perplexity / count), sums.kl / count, sums.top1 / count};
  }
  return results;
}

}  // namespace tandem

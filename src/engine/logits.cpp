#include "engine/logits.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/error.h"
#include "base/portable_math.h"

namespace tandem {
namespace {

constexpr size_t kRun = 256;

// Maps floats to integers in the same order, with NaN at either end. A maximum of these vectorises.
int32_t ordered(float value) {
  const auto bits = std::bit_cast<int32_t>(value + 0.0F);  // The sum turns -0 into 0.
  return bits ^ ((bits >> 31) & 0x7FFFFFFF);
}

std::span<const float> run_at(std::span<const float> logits, size_t start) {
  return logits.subspan(start, std::min(kRun, logits.size() - start));
}

}  // namespace

TokenId likeliest(std::span<const float> logits) {
  constexpr int32_t kExponent = 0x7F800000;
  int32_t best = INT32_MIN;
  size_t best_start = 0;
  int32_t not_finite = 0;
  for (size_t start = 0; start < logits.size(); start += kRun) {
    int32_t largest = INT32_MIN;
    for (const float logit : run_at(logits, start)) {
      largest = std::max(largest, ordered(logit));
      not_finite |= (std::bit_cast<int32_t>(logit) & kExponent) == kExponent ? 1 : 0;
    }
    if (largest > best) {
      best = largest;
      best_start = start;
    }
  }
  if (not_finite != 0) {
    fail(
        "the model's logits are not finite: its weights are damaged, or its keys overflow the "
        "cache. Download it again, or try --kv f32.");
  }
  const std::span<const float> run = run_at(logits, best_start);
  return static_cast<TokenId>(best_start + (std::ranges::max_element(run) - run.begin()));
}

std::vector<TokenId> likeliest(std::span<const float> logits, int count) {
  std::vector<TokenId> best;
  if (count == 0) return best;
  const auto ranks_higher = [&](TokenId a, TokenId b) { return logits[a] > logits[b]; };
  for (TokenId token = 0; token < std::ssize(logits); ++token) {
    if (std::ssize(best) == count) {
      if (!ranks_higher(token, best.back())) continue;
      best.pop_back();
    }
    best.insert(std::ranges::upper_bound(best, token, ranks_higher), token);
  }
  return best;
}

double log_normalizer(std::span<const float> logits) {
  const float largest = logits[likeliest(logits)];
  // The sums are independent and in a fixed order, so that a compiler can vectorise them.
  std::array<double, 8> sums{};
  for (size_t start = 0; start < logits.size(); start += kRun) {
    const std::span<const float> run = run_at(logits, start);
    std::array<float, kRun> weights{};
    for (size_t i = 0; i < run.size(); ++i) weights[i] = portable::exp_below_zero(run[i] - largest);
    for (size_t i = 0; i < kRun; i += sums.size()) {
      for (size_t lane = 0; lane < sums.size(); ++lane) sums[lane] += weights[i + lane];
    }
  }
  return largest + portable::log(std::accumulate(sums.begin(), sums.end(), 0.0));
}

}  // namespace tandem

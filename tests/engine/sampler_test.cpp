#include "engine/sampling/sampler.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "engine/logits.h"
#include "support/errors.h"

namespace tandem {
namespace {

using ::testing::HasSubstr;

// Computes each token's probability from the definition, by sorting. A filtered token gets 0.
std::vector<double> probabilities(const std::vector<float>& logits, const Sampling& settings) {
  std::vector<int> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int token) { return std::pair(-logits[token], token); });
  if (settings.top_k > 0) order.resize(std::min<size_t>(order.size(), settings.top_k));
  const auto weight = [&](int token) {
    return std::exp((double{logits[token]} - logits[order[0]]) / settings.temperature);
  };
  double total = 0;
  for (const int token : order) total += weight(token);

  std::vector<double> result(logits.size());
  double kept = 0;
  for (const int token : order) {
    if (weight(token) < settings.min_p) break;
    kept += result[token] = weight(token);
    if (kept >= settings.top_p * total) break;
  }
  for (double& probability : result) probability /= kept;
  return result;
}

TEST(Sampler, DrawsTheAllowedTokenWithTheLargestNoisyScore) {
  std::mt19937 random(1);
  const auto among = [&](auto... choices) {
    return std::array{choices...}[random() % sizeof...(choices)];
  };
  for (uint64_t trial = 0; trial < 400; ++trial) {
    std::vector<float> logits(among(1, 7, 300, 1000));
    // Coarse logits make ties.
    const float grain = among(2.0F, 1024.0F);
    for (float& logit : logits) {
      logit = std::round(std::normal_distribution<float>(0, 2)(random) * grain) / grain;
    }
    const Sampling settings{.temperature = among(0.3, 1.0, 4.0),
                            .top_k = among(0, 0, 1, 5, 40, 5000),
                            .top_p = among(1.0, 1.0, 0.0, 0.47, 0.93),
                            .min_p = among(0.0, 0.0, 0.05, 0.7),
                            .seed = trial,
                            .choice = among(0, 1)};
    const std::vector<double> allowed = probabilities(logits, settings);
    Sampler sampler(settings, {});
    for (int position = 0; position < 5; ++position) {
      std::vector<double> scores(logits.size());
      for (size_t token = 0; token < scores.size(); ++token) {
        scores[token] = std::log(allowed[token]) +
                        gumbel_noise(trial, settings.choice, position, static_cast<TokenId>(token));
      }
      const TokenId token = sampler.draw(logits);
      ASSERT_EQ(token, std::ranges::max_element(scores) - scores.begin()) << "trial " << trial;
      sampler.accept(token);
    }
  }
}

TEST(Sampler, DrawsEachTokenAsOftenAsItsProbabilitySays) {
  constexpr int kDraws = 20000;
  const std::vector<float> logits{1.0F, -1.0F, 0.3F, 2.0F, 0.0F, -2.5F, 1.1F};
  const Sampling settings{.temperature = 1.5, .seed = 9};
  const std::vector<double> expected = probabilities(logits, settings);
  // Count draws along one answer, over seeds, and over the choices of one seed.
  std::array<std::array<int, 7>, 3> counts{};
  Sampler along(settings, {});
  for (int i = 0; i < kDraws; ++i) {
    ++counts[0][along.draw(logits)];
    along.accept(0);
    ++counts[1][Sampler({.temperature = 1.5, .seed = static_cast<uint64_t>(i)}, {}).draw(logits)];
    ++counts[2][Sampler({.temperature = 1.5, .choice = i}, {}).draw(logits)];
  }
  for (const auto& observed : counts) {
    double chi_square = 0;
    for (size_t token = 0; token < logits.size(); ++token) {
      chi_square +=
          std::pow(observed[token] - kDraws * expected[token], 2) / (kDraws * expected[token]);
    }
    EXPECT_LT(chi_square, 22.5);  // Chance exceeds this 1 time in 1000 (6 degrees of freedom).
  }
}

std::vector<TokenId> greedy_draws(Sampling settings, const std::vector<float>& logits,
                                  const std::vector<TokenId>& prompt) {
  settings.temperature = 0;
  Sampler sampler(settings, prompt);
  std::vector<TokenId> tokens;
  for (int i = 0; i < 5; ++i) sampler.accept(tokens.emplace_back(sampler.draw(logits)));
  return tokens;
}

TEST(Sampler, RepetitionPenaltyCountsThePromptAndRespectsTheSign) {
  EXPECT_THAT(greedy_draws({.repetition_penalty = 2}, {4, 3, 2.5}, {0}),
              ::testing::ElementsAre(1, 2, 0, 0, 0));
  EXPECT_THAT(greedy_draws({.repetition_penalty = 2}, {-2, -3, -5}, {0}),
              ::testing::ElementsAre(1, 0, 0, 0, 0));
}

TEST(Sampler, PresenceAndFrequencyPenaltiesCountOnlyTheOutput) {
  EXPECT_THAT(greedy_draws({.presence_penalty = 1.5}, {4, 3, 0}, {0}),
              ::testing::ElementsAre(0, 1, 0, 0, 0));
  EXPECT_THAT(greedy_draws({.frequency_penalty = 0.75}, {4, 3, 0}, {0}),
              ::testing::ElementsAre(0, 0, 1, 0, 1));
}

TEST(Logits, TiesGoToTheLowestId) {
  std::vector<float> logits(1000, -3);
  logits[300] = -0.0F;
  logits[301] = logits[900] = 0.0F;
  EXPECT_EQ(likeliest(logits), 300);
}

TEST(Logits, TheNormalizerIsTheLogOfTheSumOfExponentials) {
  std::mt19937 random(1);
  std::vector<float> logits(5003);
  double sum = 0;
  for (float& logit : logits) {
    logit = std::normal_distribution<float>(100, 20)(random);
    sum += std::exp(double{logit});
  }
  EXPECT_NEAR(log_normalizer(logits), std::log(sum), 5e-7);
}

TEST(Logits, OnesThatAreNotFiniteAreAnError) {
  for (const float bad : {std::nanf(""), -std::nanf(""), std::numeric_limits<float>::infinity()}) {
    const std::vector<float> logits{1, bad, 2};
    EXPECT_THAT(testing::error_of([&] { return likeliest(logits); }), HasSubstr("not finite"));
  }
}

TEST(Sampling, TheRequestOverrulesTheModelWhichOverrulesTheBuiltInDefaults) {
  GenerationDefaults model;
  model.temperature = 0.5F;
  model.top_k = 20;
  SamplingRequest request;
  request.top_k = 0;
  const Sampling sampling = request.resolve(model);
  EXPECT_EQ(sampling.top_k, 0);
  EXPECT_EQ(sampling.temperature, 0.5);
  EXPECT_EQ(sampling.top_p, 1);
}

TEST(Sampling, IsGreedyUntilSomeoneAsksForADraw) {
  SamplingRequest request;
  request.repetition_penalty = 1.1;
  EXPECT_EQ(request.resolve({}).temperature, 0);
  GenerationDefaults model;
  model.top_p = 0.5F;
  EXPECT_EQ(request.resolve(model).temperature, 1);
  request.seed = 1;
  EXPECT_EQ(request.resolve({}).temperature, 1);
}

TEST(Sampling, ASettingOutOfRangeIsRefusedByName) {
  const auto error = [](const Sampling& sampling) {
    return testing::error_of<RequestError>([&] { sampling.check(); });
  };
  EXPECT_THAT(error({.temperature = std::nan("")}), HasSubstr("temperature is nan"));
  EXPECT_THAT(error({.top_k = -2}), HasSubstr("top_k is -2"));
  EXPECT_THAT(error({.top_p = 1.5}), HasSubstr("top_p is 1.5"));
  EXPECT_THAT(error({.repetition_penalty = 0}), HasSubstr("repetition_penalty is 0"));
}

}  // namespace
}  // namespace tandem

#include "bench/harness.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "bench/provenance.h"
#include "bench/race.h"
#include "bench/statistics.h"
#include "support/errors.h"
#include "support/files.h"

namespace tandem::bench {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Step step_of(double seconds, double speed) {
  return {{kStepMs, 1000 * seconds}, {kTokensPerSecond, speed}};
}

// Step i lasts i seconds.
auto dataset(int size, std::vector<bool>& asked) {
  return [size, &asked](bool measured) -> std::optional<Step> {
    if (std::ssize(asked) == size) return std::nullopt;
    asked.push_back(measured);
    return step_of(static_cast<double>(asked.size()), 1);
  };
}

TEST(Statistics, AreThoseOfASample) {
  const Statistics s = summarize({9, 2, 4, 5});
  EXPECT_EQ(s.mean, 5);
  EXPECT_DOUBLE_EQ(s.std, std::sqrt(26.0 / 3));
  EXPECT_EQ(s.min, 2);
  EXPECT_EQ(s.max, 9);
  EXPECT_EQ(s.median, 4.5);
  EXPECT_EQ(s.count, 4);
  EXPECT_EQ(summarize({7, 1, 3}).median, 3);
}

TEST(Statistics, OneValueHasNoSpread) {
  const Statistics s = summarize({3});
  EXPECT_EQ(s.std, 0);
  EXPECT_EQ(s.median, 3);
  EXPECT_EQ(s.count, 1);
}

TEST(Statistics, PercentilesAgreeWithNumpys) {
  EXPECT_DOUBLE_EQ(percentile({40, 10, 20, 30, 50}, 90), 46);
  EXPECT_EQ(percentile({40, 10}, 100), 40);
}

// Two samples of five have 8 degrees of freedom, and so a bound of 2.306 standard errors.
TEST(Statistics, NoiseEndsAtStudentsBound) {
  const Statistics base{.mean = 100, .std = std::sqrt(2.5), .count = 5};
  const auto moved = [&](double by) { return Statistics{base.mean + by, base.std, 0, 0, 0, 5}; };
  EXPECT_TRUE(within_noise(base, moved(2.28)));
  EXPECT_FALSE(within_noise(base, moved(2.33)));
  EXPECT_FALSE(within_noise(base, moved(-2.33)));
  EXPECT_TRUE(within_noise(summarize({103}), base));
  EXPECT_FALSE(within_noise(summarize({110}), base));
  EXPECT_FALSE(within_noise(summarize({100}), summarize({101})));
}

TEST(Harness, AggregateThroughputIsTotalTokensOverTotalTime) {
  const std::vector steps{step_of(1, 100), step_of(3, 300)};
  const Json result = make_result({}, Json::object(), {}, {.warmup = 7, .measured = 2}, steps);
  EXPECT_EQ(result["aggregate"], Json::parse(R"({"measured_time_s": 4.0, "rank0_tokens": 1000.0,
                                                 "effective_rank0_tokens_per_s": 250.0})"));
  EXPECT_EQ(result["timing"]["tokens_per_s"]["mean"], 200);
  EXPECT_EQ(result["per_step"][1]["step"], 1);
  EXPECT_EQ(result["config"]["warmup_steps"], 7);
  EXPECT_EQ(result["benchmark_version"], "1.0");
}

TEST(Harness, DropsTheWarmUpAndIgnoresStepsPastTheCount) {
  std::vector<bool> asked;
  EXPECT_THAT(measure_steps({.warmup = 2, .measured = 2}, dataset(9, asked)),
              ElementsAre(step_of(3, 1), step_of(4, 1)));
  EXPECT_THAT(asked, ElementsAre(false, false, true, true));
}

TEST(Harness, TooFewStepsIsAnError) {
  std::vector<bool> asked;
  EXPECT_THAT(
      testing::error_of([&] { measure_steps({.warmup = 10, .measured = 5}, dataset(5, asked)); }),
      HasSubstr("dataset exhausted: got 5, requested 15"));
}

TEST(Provenance, ListsTheDriversGpus) {
  testing::TempDir root;
  EXPECT_EQ(provenance("avx2", root.path())["gpu_info"], Json::array());
  root.write("proc/driver/nvidia/gpus/0000:01:00.0/information",
             "Model: \t\t NVIDIA H100\nIRQ: 1\n");
  const Json found = provenance("avx2", root.path());
  EXPECT_EQ(found["gpu_info"][0]["name"], "NVIDIA H100");
  EXPECT_EQ(found["num_gpus"], 1);
  EXPECT_EQ(found["cuda_version"], "none");
}

TEST(Race, AlternatesOnTheSameFreshPromptsAndTakesEachRoundsRatio) {
  std::string order;
  std::vector<std::vector<TokenId>> prompts;
  // Call i takes i seconds, by the answer's own clock.
  const auto target = [&](char name) -> Target {
    return [&, name]() -> Client {
      return [&, name](std::span<const TokenId> prompt, int /*output*/) {
        order += name;
        prompts.emplace_back(prompt.begin(), prompt.end());
        const Clock::time_point end(std::chrono::seconds(order.size()));
        return Answer{{}, {end}, end};
      };
    };
  };
  RaceOptions options;
  options.workloads = {parse_workload("prefill:prompt=30")};
  options.rounds = {.warmup = 1, .measured = 2};
  const Json result =
      run_race({target('a'), target('b'), {}, {}, 1000, {}}, options, {}, Json::object());

  EXPECT_EQ(order, "ababab");
  EXPECT_EQ(prompts[2], prompts[3]);
  EXPECT_NE(prompts[2], prompts[4]);
  EXPECT_EQ(result["per_step"][0]["prefill.tokens_per_s"], 10);
  EXPECT_EQ(result["per_step"][1]["rival.prefill.tokens_per_s"], 5);
  EXPECT_DOUBLE_EQ(result["per_step"][1]["prefill.ratio"].get<double>(), 1.2);
  EXPECT_EQ(result["latency"]["prefill.ttft_ms"]["p50"], 4000);
  EXPECT_EQ(result["aggregate"]["effective_rank0_tokens_per_s"], 7.5);
}

}  // namespace
}  // namespace tandem::bench

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/sampling/settings.h"
#include "rpc/sampling.h"

namespace tandem::rpc {
namespace {

// Gives each setting a value of its own, which no float holds exactly.
Sampling distinct_settings() {
  Sampling sampling;
  int count = 0;
  for_each_sampling_setting(
      [&]<class Number, class Stored>(const SamplingSetting<Number, Stored>& setting) {
        ++count;
        sampling.*setting.value =
            static_cast<Number>(std::is_integral_v<Number> ? count : count / 11.0);
      });
  return sampling;
}

TEST(RpcSampling, EverySettingReachesATandemWorkerExactly) {
  const Sampling sent = distinct_settings();
  wire::GenerateRequest request;
  write_sampling(sent, /*exactly=*/true, request);
  const SamplingRequest read = read_sampling(request);
  for_each_sampling_setting([&](const auto& setting) {
    EXPECT_EQ(read.*setting.requested, sent.*setting.value) << setting.name;
  });
}

TEST(RpcSampling, AFieldThatIsLeftOutAsksForNothingButTheTemperatureIsZero) {
  wire::GenerateRequest request;
  request.mutable_sampling_params()->set_min_p(0.7F);
  const SamplingRequest read = read_sampling(request);
  EXPECT_EQ(std::tuple(read.temperature, read.top_p, read.min_p, read.repetition_penalty),
            std::tuple(0, 1, 0.7, 1));
}

TEST(RpcSampling, OnlyTheDefaultsThatAModelHasReachTheGateway) {
  GenerationDefaults defaults;
  defaults.temperature = 0;
  defaults.top_k = 40;
  wire::TextRules rules;
  write_model_defaults(defaults, rules);
  const GenerationDefaults read = read_model_defaults(rules);
  EXPECT_EQ(std::tuple(read.temperature, read.top_k), std::tuple(0, 40));
  EXPECT_FALSE(read.top_p || read.min_p || read.repetition_penalty);
}

}  // namespace
}  // namespace tandem::rpc

#include <gmock/gmock.h>

#include <cmath>
#include <thread>

#include "engine/quality.h"
#include "support/errors.h"
#include "support/generations.h"
#include "support/miniatures.h"

namespace tandem {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using testing::Miniature;
using testing::Output;
using testing::request_of;
using testing::run_alone;
using testing::Started;

EngineOptions with_context(int length) {
  EngineOptions options;
  options.max_model_len = length;
  return options;
}

EngineOptions with_places(int running, int waiting) {
  EngineOptions options;
  options.max_sequences = running;
  options.max_queue = waiting;
  return options;
}

void await(const Engine& engine, const std::function<bool(const EngineStats&)>& condition) {
  while (!condition(engine.stats())) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void await_pause(const Engine& engine) {
  await(engine,
        [](const auto& stats) { return stats.output_tokens >= Channel::kUnreadPerRequest; });
}

TEST(Engine, ListsAPromptsKeysForAsLongAsItsPagesAreCached) {
  EngineOptions options = with_context(4 * kPagePositions);
  options.kv_memory = 4 * Miniature("llama").engine.model().state_layout().page_bytes();
  Miniature model("llama", options);
  const auto keys_after = [&](int topic, std::vector<uint64_t> keys) {
    GenerationRequest request = request_of(3 * kPagePositions, 2, topic);
    request.prompt_keys = std::move(keys);
    run_alone(model.engine, request);
    EXPECT_THAT(model.engine.held_keys(1), ::testing::IsEmpty());
    return model.engine.held_keys(0);
  };
  EXPECT_THAT(keys_after(0, {1, 2, 3, 4, 5, 6}), ::testing::UnorderedElementsAre(2, 4, 6));
  EXPECT_THAT(keys_after(1, {7}), ::testing::ElementsAre(7));
}

TEST(Engine, StopsAtAnyEndToken) {
  Miniature model("qwen3");
  GenerationRequest request = request_of(5, 30);
  const Output unbounded = run_alone(model.engine, request);
  EXPECT_EQ(unbounded.summary.finish_reason, FinishReason::length);
  request.end_tokens = {259, unbounded.tokens[4].id};
  const Output stopped = run_alone(model.engine, request);
  EXPECT_EQ(stopped.summary.finish_reason, FinishReason::stop);
  EXPECT_EQ(stopped.tokens, std::vector(unbounded.tokens.begin(), unbounded.tokens.begin() + 5));

  request.end_tokens = {259};
  request.sampling.logit_bias = {{259, 100}};
  request.min_tokens = 7;
  const Output held = run_alone(model.engine, request);
  EXPECT_EQ(held.tokens.size(), 8);
  EXPECT_EQ(held.tokens.back().id, 259);
}

TEST(Engine, EndsWithLengthWhenTheContextIsFull) {
  Miniature model("gpt2");
  const Output output = run_alone(model.engine, request_of(630, std::nullopt));
  EXPECT_EQ(output.tokens.size(), 10);
  EXPECT_EQ(output.summary.finish_reason, FinishReason::length);
}

TEST(Engine, RefusesWhatItCannotServeAndGoesOnWorking) {
  Miniature model("llama", with_context(64));
  const auto error = [&](const GenerationRequest& request) {
    return testing::error_of<RequestError>([&] { return run_alone(model.engine, request); });
  };
  EXPECT_THAT(error(request_of(70, 1)),
              AllOf(HasSubstr("64 tokens"), HasSubstr("has 70"), HasSubstr("--max-model-len")));
  EXPECT_THAT(error(request_of(0, 1)), HasSubstr("empty"));
  EXPECT_THAT(error(request_of(3, -1)), HasSubstr("max_tokens is -1"));
  GenerationRequest foreign = request_of(3, 1);
  foreign.prompt[1] = 260;
  EXPECT_THAT(error(foreign), HasSubstr("token 260"));
  GenerationRequest biased = request_of(3, 1);
  biased.sampling.logit_bias = {{-1, 1}};
  EXPECT_THAT(error(biased), HasSubstr("token -1"));
  EXPECT_EQ(run_alone(model.engine, request_of(63, 5)).tokens.size(), 1);
}

TEST(Engine, ScoresAPromptAsItsLogitsSayWhetherOrNotItIsCached) {
  Miniature model("llama");
  GenerationRequest request = request_of(150, 0);
  request.score_prompt = true;
  const Output first = run_alone(model.engine, request);
  ASSERT_EQ(first.prompt.size(), 149);
  EXPECT_TRUE(first.tokens.empty());
  EXPECT_EQ(run_alone(model.engine, request).prompt, first.prompt);

  model.engine.score(std::span(request.prompt).first(149), 0, [&](int index, auto logits) {
    double total = 0;
    for (const float logit : logits) total += std::exp(double{logit});
    std::vector<float> sorted(logits.begin(), logits.end());
    std::ranges::sort(sorted, std::greater());
    const GeneratedToken& token = first.prompt[index];
    EXPECT_EQ(token.id, request.prompt[index + 1]);
    EXPECT_NEAR(token.logprob, logits[token.id] - std::log(total), 1e-5);
    ASSERT_EQ(token.alternatives.size(), 2);
    EXPECT_EQ(logits[token.alternatives[1].id], sorted[1]);
    EXPECT_NEAR(token.alternatives[0].logprob, sorted[0] - std::log(total), 1e-5);
  });
}

TEST(Engine, PausesOnlyTheRequestWhoseReaderIsBehind) {
  Miniature model("llama", with_places(1, 1));
  Started slow(model.engine, {request_of(5, 400)});
  await_pause(model.engine);
  const Output other = run_alone(model.engine, request_of(5, 400));
  EXPECT_EQ(model.engine.stats().output_tokens, Channel::kUnreadPerRequest + 400);
  EXPECT_EQ(slow.finish()[0].tokens, other.tokens);
}

TEST(Engine, FreesACancelledRequestWithoutAnotherStep) {
  Miniature model("llama");
  Started request(model.engine, {request_of(5, 1000)});
  await_pause(model.engine);
  const EngineStats before = model.engine.stats();
  ASSERT_GT(before.scheduler.held_pages, 0);
  request.generation.reset();
  await(model.engine, [](const EngineStats& stats) { return stats.scheduler.held_pages == 0; });
  EXPECT_EQ(model.engine.stats().replayed_steps, before.replayed_steps);
}

TEST(Engine, StopsWithinAStepOfBeingAskedTo) {
  Miniature model("llama", with_places(2, 0));
  Started both(model.engine, {request_of(5, 1000), request_of(5, 300)});
  both.generation->stop(0);
  const uint64_t steps = model.engine.stats().replayed_steps;
  const std::vector<Output> outputs = both.finish();
  EXPECT_EQ(outputs[0].summary.finish_reason, FinishReason::stop);
  EXPECT_LE(outputs[0].tokens.size(), steps + 1);
  EXPECT_EQ(outputs[1].tokens.size(), 300);
}

TEST(Engine, RefusesWhatItsQueueCannotHoldAndStartsNoneOfIt) {
  Miniature model("llama", with_places(1, 1));
  Started first(model.engine, {request_of(5, 1000)});
  const std::vector two(2, request_of(5, 1));
  EXPECT_THAT(testing::error_of<BusyError>([&] { Started(model.engine, two); }),
              HasSubstr("1 of its 2 places"));
  EXPECT_THAT(testing::error_of<RequestError>([&] { Started(model.engine, {3, two[0]}); }),
              HasSubstr("asks for 3 answers"));
  first.finish();
  EXPECT_EQ(Started(model.engine, two).finish()[1].tokens.size(), 1);
}

TEST(Engine, EndsItsRequestsWithAnErrorWhenItGoes) {
  auto model = std::make_unique<Miniature>("llama");
  Started request(model->engine, {request_of(5, 1000)});
  model.reset();
  EXPECT_THAT(request.finish()[0].summary.error, HasSubstr("shutting down"));
}

TEST(Engine, FitsItsContextToTheMemoryOrSaysWhyItCannot) {
  const int64_t page = Miniature("llama").engine.model().state_layout().page_bytes();
  EngineOptions options;
  options.kv_memory = 3 * page + 1;
  EXPECT_EQ(Miniature("llama", options).engine.context_length(), 96);
  options.max_model_len = 97;
  EXPECT_THAT(testing::error_of([&] { Miniature("llama", options); }), HasSubstr("--kv-memory"));
  EXPECT_THAT(testing::error_of([&] { Miniature("llama", with_context(1025)); }),
              HasSubstr("from 2 to 1024"));
  EXPECT_THAT(testing::error_of([&] { Miniature("llama", {}, portable_pack(), 50000); }),
              AllOf(HasSubstr("llama: its weights need"), HasSubstr("--weights q4")));
}

TEST(Engine, ByDefaultItsPoolLeavesHalfOfTheFreeMemoryForTheRest) {
  constexpr uint64_t kBudget = 16 << 20;
  const Miniature model("llama", with_places(128, 0), portable_pack(), kBudget);
  const uint64_t free = kBudget - (model.engine.memory_bytes() - model.engine.kv_bytes());
  EXPECT_LE(model.engine.kv_bytes(), free / 2);
  EXPECT_GT(model.engine.kv_bytes() + model.engine.model().state_layout().page_bytes(), free / 2);
}

TEST(Quality, RanksTheFormatsAndFindsNoLossInF32) {
  const std::vector<TokenId> text = request_of(150, 1).prompt;
  Miniature reference("llama", testing::with_formats(WeightFormat::f32, TANDEM_F32));
  const auto measure = [&](WeightFormat weights) {
    Miniature candidate("llama", testing::with_formats(weights, TANDEM_F32));
    return measure_quality({&candidate.engine}, reference.engine, {text, {}, 64}, [](double) {})
        .at(0);
  };
  const Quality exact = measure(WeightFormat::f32);
  EXPECT_EQ(exact.tokens, 31 + 31 + 10);
  EXPECT_EQ(exact.kl, 0);
  EXPECT_EQ(exact.top1, 1);
  EXPECT_EQ(exact.perplexity, exact.reference_perplexity);
  const Quality q8 = measure(WeightFormat::q8);
  const Quality q4 = measure(WeightFormat::q4);
  EXPECT_GT(q8.kl, 0);
  EXPECT_GT(q4.kl, 20 * q8.kl);
  EXPECT_LT(q4.top1, q8.top1);
}

}  // namespace
}  // namespace tandem

#include <gmock/gmock.h>

#include "engine/quality.h"
#include "support/errors.h"
#include "support/miniatures.h"

namespace tandem {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using testing::Miniature;

struct Output {
  std::vector<TokenId> tokens;
  std::vector<float> logprobs;
  GenerationSummary summary;
};

GenerationRequest request_of(int prompt_tokens, std::optional<int64_t> max_tokens) {
  GenerationRequest request;
  for (int i = 0; i < prompt_tokens; ++i) request.prompt.push_back(i * 37 % 251);
  request.sampling.seed = 5;
  request.max_tokens = max_tokens;
  request.logprobs = true;
  return request;
}

Output generate(Engine& engine, const GenerationRequest& request) {
  Output output;
  output.summary = engine.generate(request, [&](const GeneratedToken& token) {
    output.tokens.push_back(token.id);
    output.logprobs.push_back(token.logprob);
  });
  return output;
}

EngineOptions with_context(int length) {
  EngineOptions options;
  options.max_model_len = length;
  return options;
}

TEST(Engine, ReusesTheSharedPrefixOfTheLastRequestWithTheSameBits) {
  Miniature warm("llama");
  GenerationRequest request = request_of(600, 20);
  const Output first = generate(warm.engine, request);
  request.prompt.insert(request.prompt.end(), first.tokens.begin(), first.tokens.begin() + 10);
  request.prompt.insert(request.prompt.end(), {259, 258, 10});

  const Output second = generate(warm.engine, request);
  Miniature cold("llama");
  const Output fresh = generate(cold.engine, request);
  EXPECT_EQ(second.summary.cached_tokens, 610);
  EXPECT_EQ(fresh.summary.cached_tokens, 0);
  EXPECT_EQ(second.tokens, fresh.tokens);
  EXPECT_EQ(second.logprobs, fresh.logprobs);
}

TEST(Engine, StopsAtAnyEndToken) {
  Miniature model("qwen3");
  GenerationRequest request = request_of(5, 30);
  const Output unbounded = generate(model.engine, request);
  EXPECT_EQ(unbounded.summary.finish_reason, FinishReason::length);
  request.end_tokens = {259, unbounded.tokens[4]};
  const Output stopped = generate(model.engine, request);
  EXPECT_EQ(stopped.summary.finish_reason, FinishReason::stop);
  EXPECT_EQ(stopped.tokens, std::vector(unbounded.tokens.begin(), unbounded.tokens.begin() + 5));
}

TEST(Engine, EndsWithLengthWhenTheContextIsFull) {
  Miniature model("gpt2");
  const Output output = generate(model.engine, request_of(630, std::nullopt));
  EXPECT_EQ(output.tokens.size(), 10);
  EXPECT_EQ(output.summary.finish_reason, FinishReason::length);
}

TEST(Engine, RefusesWhatItCannotServeAndGoesOnWorking) {
  Miniature model("llama", with_context(64));
  const auto error = [&](const GenerationRequest& request) {
    return testing::error_of<RequestError>([&] { return generate(model.engine, request); });
  };
  EXPECT_THAT(error(request_of(70, 1)),
              AllOf(HasSubstr("64 tokens"), HasSubstr("has 70"), HasSubstr("--max-model-len")));
  EXPECT_THAT(error(request_of(0, 1)), HasSubstr("empty"));
  EXPECT_THAT(error(request_of(3, 0)), HasSubstr("max_tokens is 0"));
  GenerationRequest foreign = request_of(3, 1);
  foreign.prompt[1] = 260;
  EXPECT_THAT(error(foreign), HasSubstr("token 260"));
  EXPECT_EQ(generate(model.engine, request_of(63, 5)).tokens.size(), 1);
}

TEST(Engine, StopsWithinAStepOfBeingCancelled) {
  Miniature model("llama");
  std::atomic<bool> cancelled = false;
  GenerationRequest request = request_of(5, 100);
  request.cancelled = &cancelled;
  int seen = 0;
  const GenerationSummary summary =
      model.engine.generate(request, [&](const GeneratedToken&) { cancelled = ++seen == 3; });
  EXPECT_EQ(summary.finish_reason, FinishReason::cancelled);
  EXPECT_EQ(model.engine.model().steps().replayed, 3);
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

TEST(PagePool, SequencesShareItAndGiveEveryPageBack) {
  StateLayout layout;
  layout.add_paged_kv(TANDEM_F16, 1, 32);
  PagePool pool(portable_pack(), layout, 4);
  Batch batch = pool.new_batch();
  {
    SequenceState a(pool);
    SequenceState b(pool);
    ASSERT_TRUE(a.extend(std::vector<TokenId>(33), 1, batch));
    ASSERT_TRUE(b.extend(std::vector<TokenId>(32), 1, batch));
    const tandem_step step = batch.step(1);
    EXPECT_THAT((std::array{step.row_pages[0], step.row_pages[32], step.row_pages[33]}),
                ::testing::ElementsAre(0, 1, 2));

    batch.clear();
    EXPECT_FALSE(b.extend(std::vector<TokenId>(33), 1, batch));
    EXPECT_EQ(b.length(), 32);
    EXPECT_EQ(batch.rows(), 0);
    a.truncate(32);
    EXPECT_TRUE(b.extend(std::vector<TokenId>(33), 1, batch));
    EXPECT_EQ(pool.free_pages(), 0);
  }
  EXPECT_EQ(pool.free_pages(), 4);
}

TEST(Quality, RanksTheFormatsAndFindsNoLossInF32) {
  const std::vector<TokenId> text = request_of(150, 1).prompt;
  Miniature reference("llama", testing::with_formats(WeightFormat::f32, TANDEM_F32));
  const auto measure = [&](WeightFormat weights) {
    Miniature candidate("llama", testing::with_formats(weights, TANDEM_F32));
    return measure_quality(candidate.engine, reference.engine, {text, {}, 64}, [](double) {});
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

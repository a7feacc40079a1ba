// However a request is batched, paused or cached, its tokens and log-probabilities are those that a
// fresh engine gives it alone.

#include <gmock/gmock.h>

#include "base/files.h"
#include "engine/kv_cache/cache_group_state.h"
#include "engine/scheduler/step_plan.h"
#include "support/generations.h"
#include "support/miniatures.h"

namespace tandem {
namespace {

using testing::Miniature;
using testing::Output;
using testing::request_of;
using testing::run_alone;
using testing::Started;

class SameBits : public ::testing::TestWithParam<std::pair<std::string, tandem_type>> {
 protected:
  static const std::string& name() { return GetParam().first; }

  static EngineOptions options(int max_sequences = 1) {
    EngineOptions options = testing::with_formats(WeightFormat::q8, GetParam().second);
    options.max_sequences = max_sequences;
    return options;
  }

  static bool has_groups(const Miniature& model) {
    return !model.engine.model().state_layout().groups().empty();
  }

  static std::vector<GenerationRequest> crowd() {
    std::vector<GenerationRequest> requests;
    for (int i = 0; i < 32; ++i) {
      GenerationRequest& request = requests.emplace_back(request_of(3 + 5 * i, 40, i % 5));
      request.sampling.seed = i;
      request.sampling.top_p = i % 2 == 0 ? 1 : 0.9;
      request.sampling.frequency_penalty = i % 3 * 0.5;
      request.score_prompt = i % 8 == 7;
    }
    return requests;
  }

  static void expect_as_alone(const std::vector<GenerationRequest>& requests,
                              const std::vector<Output>& outputs) {
    Miniature plain(name(), options());
    for (size_t i = 0; i < requests.size(); ++i) {
      GenerationRequest request = requests[i];
      request.cache_salt = std::to_string(i);
      const Output alone = run_alone(plain.engine, request);
      ASSERT_EQ(alone.summary.cached_tokens, 0);
      ASSERT_EQ(std::ssize(alone.tokens), request.max_tokens);
      EXPECT_EQ(outputs[i].tokens, alone.tokens) << i;
      EXPECT_EQ(outputs[i].prompt, alone.prompt) << i;
    }
  }
};

TEST_P(SameBits, InACrowd) {
  Miniature model(name(), options(32));
  expect_as_alone(crowd(), Started(model.engine, crowd()).finish());
  const EngineStats stats = model.engine.stats();
  EXPECT_LT(stats.replayed_steps, stats.output_tokens / 4);
  EXPECT_GT(stats.cached_tokens, 0);
}

TEST_P(SameBits, AfterPreemption) {
  EngineOptions tight = options(32);
  const Miniature roomy(name(), tight);
  const StateLayout& state = roomy.engine.model().state_layout();
  const auto pages = [&](int length) { return pages_to_run(state.groups(), length, kStepRows); };
  tight.kv_memory =
      std::max(pages(9 * kPagePositions), 2 * pages(3 * kPagePositions)) * state.page_bytes();
  Miniature model(name(), tight);
  expect_as_alone(crowd(), Started(model.engine, crowd()).finish());
  EXPECT_GT(model.engine.stats().scheduler.preemptions, 0);
  EXPECT_EQ(model.engine.stats().scheduler.held_pages, 0);
}

TEST_P(SameBits, FromMemoryToTheTokenOrWithCacheGroupsToThePage) {
  Miniature model(name(), options());
  GenerationRequest request = request_of(300, 20);
  const std::vector<TokenId> answer = run_alone(model.engine, request).ids();
  request.prompt.insert(request.prompt.end(), answer.begin(), answer.begin() + 10);
  request.prompt.insert(request.prompt.end(), {(answer[10] + 1) % 256, 258, 10});
  const Output next_turn = run_alone(model.engine, request);
  EXPECT_EQ(next_turn.summary.cached_tokens, has_groups(model) ? 288 : 310);
  expect_as_alone({request}, {next_turn});
}

TEST_P(SameBits, FromDiskAfterARestart) {
  const testing::TempDir folder;
  EngineOptions with_disk = options(4);
  with_disk.cache_dir = folder.path();
  // The second prompt ends at the end of a page, whose last token must be computed for its logits.
  const std::vector requests{request_of(300, 20), request_of(128, 20, 1)};
  {
    Miniature first(name(), with_disk);
    Started(first.engine, requests).finish();
  }
  Miniature second(name(), with_disk);
  const std::vector<Output> outputs = Started(second.engine, requests).finish();
  EXPECT_EQ(outputs[0].summary.cached_tokens, 288);
  EXPECT_EQ(outputs[1].summary.cached_tokens, has_groups(second) ? 96 : 127);
  const uint64_t pages_read = second.engine.stats().disk.pages_read;
  EXPECT_TRUE(has_groups(second) ? pages_read > 9 + 3 : pages_read == 9 + 4) << pages_read;
  expect_as_alone(requests, outputs);
}

// The model is its own draft, so most draft tokens are accepted.
TEST_P(SameBits, WithADraftAndThenFromWhatItLeftInTheCache) {
  EngineOptions drafting = options(4);
  drafting.draft = {.lookup = true, .path = testing::miniature_path(name()), .length = 7};
  Miniature model(name(), drafting);
  std::vector<GenerationRequest> requests = crowd();
  requests.resize(6);
  for (GenerationRequest& request : requests) request.max_tokens = 100;
  const std::vector<Output> outputs = Started(model.engine, requests).finish();
  expect_as_alone(requests, outputs);
  const DraftStats stats = model.engine.stats().draft;
  EXPECT_GT(DraftStats::total(stats.accepted), 100);

  GenerationRequest& next = requests.back();
  std::ranges::copy(outputs.back().ids(), std::back_inserter(next.prompt));
  const Output next_turn = run_alone(model.engine, next);
  EXPECT_GE(next_turn.summary.cached_tokens, 96);
  expect_as_alone({next}, {next_turn});
}

// Another model is the draft, so most draft tokens are rejected.
TEST_P(SameBits, WhenDraftTokensAreRejected) {
  EngineOptions drafting = options(4);
  drafting.draft = {
      .lookup = true,
      .path = testing::miniature_path(name() == std::string("qwen35") ? "llama" : "qwen35"),
      .length = 15};
  Miniature model(name(), drafting);
  std::vector<GenerationRequest> requests = crowd();
  requests.resize(4);
  expect_as_alone(requests, Started(model.engine, requests).finish());
  const DraftStats stats = model.engine.stats().draft;
  EXPECT_GT(DraftStats::total(stats.checked), 500);
}

// Every miniature with the default KV format, and one with each of the others.
std::vector<SameBits::ParamType> miniatures_and_formats() {
  std::vector<SameBits::ParamType> all{{"gemma3", TANDEM_F16}, {"llama", TANDEM_F32}};
  for (const std::string& name : testing::miniature_names()) all.emplace_back(name, TANDEM_Q8);
  return all;
}

INSTANTIATE_TEST_SUITE_P(Miniatures, SameBits, ::testing::ValuesIn(miniatures_and_formats()),
                         [](const auto& test) { return std::to_string(test.index); });

}  // namespace
}  // namespace tandem

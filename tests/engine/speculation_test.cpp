// With any drafter, an answer's tokens and log-probabilities are those of an engine without one.

#include <gmock/gmock.h>

#include "engine/speculative/draft_plan.h"
#include "engine/speculative/ngram_drafter.h"
#include "support/drafts.h"
#include "support/generations.h"
#include "support/miniatures.h"

namespace tandem {
namespace {

using ::testing::ElementsAre;
using testing::Miniature;
using testing::Output;
using testing::request_of;
using testing::run_alone;
using testing::Started;

// Biases leave a few tokens, so that even a random draft is often right.
std::vector<GenerationRequest> crowd() {
  std::vector<GenerationRequest> requests;
  for (int i = 0; i < 12; ++i) {
    GenerationRequest& request = requests.emplace_back(request_of(1 + 9 * i, 60, i % 3));
    request.sampling.seed = i;
    request.sampling.temperature = i % 3 * 0.6;
    request.sampling.top_p = i % 2 == 0 ? 1 : 0.9;
    request.sampling.frequency_penalty = i % 4 * 0.2;
    request.sampling.logit_bias = {{3, 20}, {6, 20}, {9, 20}};
    request.score_prompt = i == 7;
    if (i % 5 < 3) continue;
    request.end_tokens = {9};
    request.min_tokens = 20;
  }
  return requests;
}

class Speculation : public ::testing::TestWithParam<std::string> {
 protected:
  EngineOptions options(int max_sequences) {
    EngineOptions options;
    options.max_sequences = max_sequences;
    options.draft.length = 5;
    options.draft.lookup = GetParam() == "ngram" || GetParam().starts_with("both");
    if (GetParam().ends_with("tree")) options.draft.branches = 4;
    if (GetParam().starts_with("model")) options.draft.path = testing::miniature_path("qwen2");
    if (GetParam() == "ngram" || GetParam().starts_with("model")) return options;
    ThreadPool pool(1);
    const auto target = Checkpoint::open(testing::miniature_path("llama"));
    testing::random_draft(GetParam().starts_with("dflash") ? DraftType::dflash : DraftType::eagle3,
                          *target, {{testing::fastest_pack()}, &pool})
        ->save(options.draft.path.emplace(folder_.path()));
    return options;
  }

  static void expect_as_plain(const Engine& engine, const std::vector<Output>& outputs) {
    Miniature plain("llama");
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Output alone = run_alone(plain.engine, crowd()[i]);
      EXPECT_EQ(outputs[i].tokens, alone.tokens) << i;
      EXPECT_EQ(outputs[i].prompt, alone.prompt) << i;
      EXPECT_EQ(outputs[i].summary.finish_reason, alone.summary.finish_reason) << i;
    }
    const EngineStats stats = engine.stats();
    EXPECT_GT(stats.draft.accepted[1], 0);
    EXPECT_LT(stats.draft.accepted[0], stats.draft.checked[0]);
    EXPECT_EQ(stats.draft.accepted_branches > 0, GetParam().ends_with("tree"));
    EXPECT_EQ(stats.scheduler.held_pages, 0);
    EXPECT_EQ(DraftStats::total(plain.engine.stats().draft.checked), 0);
  }

 private:
  testing::TempDir folder_;
};

TEST_P(Speculation, ChangesNoAnswerAloneOrAfterACachedPrefix) {
  Miniature model("llama", options(1));
  std::vector<Output> outputs;
  for (const GenerationRequest& request : crowd()) {
    outputs.push_back(run_alone(model.engine, request));
  }
  expect_as_plain(model.engine, outputs);
  EXPECT_GT(model.engine.stats().cached_tokens, 0);
}

TEST_P(Speculation, ChangesNoAnswerInABatchThatIsShortOfPages) {
  EngineOptions few_pages = options(12);
  few_pages.max_model_len = 192;
  few_pages.kv_memory = GetParam() == "ngram" ? 90 << 10 : 180 << 10;
  Miniature model("llama", few_pages);
  expect_as_plain(model.engine, Started(model.engine, crowd()).finish());
  EXPECT_GT(model.engine.stats().scheduler.preemptions, 0);
}

TEST_P(Speculation, LeavesPagesThatContinueAnAnswerWithTheSameBits) {
  Miniature model("llama", options(1));
  GenerationRequest request = crowd()[1];
  const std::vector<TokenId> answer = run_alone(model.engine, request).ids();
  request.prompt.insert(request.prompt.end(), answer.begin(), answer.end());
  const Output next = run_alone(model.engine, request);
  EXPECT_EQ(next.summary.cached_tokens, request.prompt.size() - 1);
  EXPECT_GT(DraftStats::total(model.engine.stats().draft.accepted), 0);
  Miniature plain("llama");
  EXPECT_EQ(next.tokens, run_alone(plain.engine, request).tokens);
}

INSTANTIATE_TEST_SUITE_P(, Speculation,
                         ::testing::Values("ngram", "model", "eagle3", "dflash", "both",
                                           "model_tree", "dflash_tree", "both_tree"),
                         [](const auto& test) { return test.param; });

TEST(Drafting, SharesThePositionsNoiseSoThatAModelAlwaysAgreesWithItself) {
  EngineOptions options;
  options.draft = {false, testing::miniature_path("llama"), 4};
  Miniature model("llama", options);
  GenerationRequest request = request_of(20, 101);
  request.sampling.top_k = 40;
  request.sampling.repetition_penalty = 1.3;
  run_alone(model.engine, request);
  const DraftStats stats = model.engine.stats().draft;
  EXPECT_EQ(DraftStats::total(stats.accepted), 80);
  EXPECT_EQ(stats.accepted, stats.checked);
}

TEST(Drafting, ADraftChangesOnlyTheFingerprintOfPages) {
  EngineOptions options;
  options.fingerprinted = true;
  const Miniature plain("llama", options);
  options.draft.path = testing::miniature_path("qwen2");
  const Miniature drafted("llama", options);
  EXPECT_EQ(drafted.engine.fingerprint(), plain.engine.fingerprint());
  EXPECT_NE(drafted.engine.state_fingerprint(), plain.engine.state_fingerprint());
}

TEST(DraftPlan, TakesTheLikeliestDraftTokensForAsLongAsTheyPay) {
  const auto choose = [](double row_seconds, int most_rows) {
    const std::array offers{Offer{{0.9, 0.9, 0.1}, row_seconds}, Offer{{0.5, 0.2}, row_seconds}};
    Yield yield{2, 1};
    const std::vector<Verified> chosen = choose_draft_tokens(offers, most_rows, yield);
    return std::array{chosen[0].count, chosen[1].count};
  };
  EXPECT_THAT(choose(0.001, 100), ElementsAre(3, 2));
  EXPECT_THAT(choose(0.1, 100), ElementsAre(2, 1));
  EXPECT_THAT(choose(0.1, 2), ElementsAre(2, 0));
  EXPECT_THAT(choose(0.5, 100), ElementsAre(0, 0));
}

TEST(DraftPlan, ChargesMoreForTheRowsAfterTheFirstFew) {
  const auto count = [](Surcharge surcharge) {
    const std::array offers{Offer{std::vector(6, 0.9), 0.01}};
    Yield yield{1, 1};
    return choose_draft_tokens(offers, 100, yield, surcharge)[0].count;
  };
  EXPECT_EQ(count({3, 0.01}), 6);
  EXPECT_EQ(count({3, 0.5}), 3);
}

TEST(DraftPlan, TakesABranchWhereItIsLikelierThanALongerChain) {
  const std::array offers{Offer{{0.5, 0.2}, 0.1, {{1, 0.1}, {0, 0.4}}, 0.12}};
  Yield yield{1, 1};
  const Verified chosen = choose_draft_tokens(offers, 100, yield).front();
  EXPECT_EQ(chosen.count, 1);
  EXPECT_THAT(chosen.branches, ElementsAre(1));
}

class NgramDrafts : public ::testing::Test {
 protected:
  std::vector<TokenId> propose(std::vector<TokenId> text, uint8_t tenant = 0) {
    DraftTokens drafted;
    lookup.propose(SequenceState(pool, {tenant}, std::move(text)), true, 5, drafted);
    return drafted.rows;
  }

  PagePool pool{portable_pack(), 64, {}, 1};
  NgramDrafter lookup;
};

TEST_F(NgramDrafts, ContinueTheLongestMatchAndRepeatAPattern) {
  EXPECT_THAT(propose({1, 2, 3, 4, 50, 51, 3, 4, 60, 1, 2, 3, 4}), ElementsAre(50, 51, 3, 4, 60));
  EXPECT_THAT(propose({7, 8, 9, 7, 8}), ElementsAre(9, 7, 8, 9, 7));
  EXPECT_THAT(propose({7, 8, 9, 7}), ElementsAre());
}

TEST_F(NgramDrafts, KnowOnlyTheSameTenantsRecentReplies) {
  lookup.remember(SequenceState(pool, {1}, {1, 2, 3, 4, 5}), 2);
  EXPECT_THAT(propose({9, 1, 2}, 1), ElementsAre(3, 4, 5));
  EXPECT_THAT(propose({9, 1, 2}, 2), ElementsAre());
  lookup.remember(SequenceState(pool, {2}, std::vector<TokenId>(NgramDrafter::kRememberedTokens)),
                  1);
  EXPECT_THAT(propose({9, 1, 2}, 1), ElementsAre());
}

}  // namespace
}  // namespace tandem

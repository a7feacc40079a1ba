#include "engine/scheduler/step_plan.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "support/step_costs.h"

namespace tandem {
namespace {

using testing::nominal_cost;

StepWork streams_of(int count) {
  StepWork work;
  for (int i = 0; i < count; ++i) work.add_decode(100);
  return work;
}

TEST(StepPlan, GivesFewerTokensWhereEachCostsMore) {
  const auto share_at = [](int position) {
    return share_step(streams_of(1), {{{position, 4000, false}}}, nominal_cost())[0];
  };
  EXPECT_GT(share_at(0), 4 * share_at(4000));
  EXPECT_EQ(share_at(1'000'000), 1);
}

TEST(StepPlan, EndsAStepOfPromptsAtAWholeChunkOfRows) {
  std::set<int> sizes;
  for (int position = 0; position < 100'000; position += 97) {
    const int rows = share_step({}, {{{position, 4000, false}}}, nominal_cost())[0];
    EXPECT_TRUE(rows < 64 || rows % 64 == 0) << rows;
    sizes.insert(rows);
  }
  EXPECT_THAT(sizes, ::testing::IsSupersetOf({63, 64, 128}));
  EXPECT_EQ(share_step({}, {{{0, 70, false}}}, nominal_cost())[0], 70);
}

TEST(StepPlan, TakesNeitherTheOldestsHalfNorAnAwaitedStartForAWholeChunk) {
  const StepCost cost = nominal_cost();
  const auto seconds = [&](int position, int tokens) {
    StepWork work;
    work.add_prompt(position, tokens, 0);
    return cost.seconds(work) - cost.seconds({});
  };
  int whole_chunks = 0;
  for (int position = 0; position < 30'000; position += 97) {
    const auto shares = share_step({}, {{{0, 4000, false}, {position, 297, false}}}, cost);
    EXPECT_TRUE(shares[0] >= kStepRows / 2 || seconds(0, shares[0]) >= seconds(position, shares[1]))
        << position;
    whole_chunks += (shares[0] + shares[1]) % 64 == 0 ? 1 : 0;
    EXPECT_GE(share_step({}, {{{position, 4000, false}, {324, 5000, false, 31}}}, cost)[1], 31);
  }
  EXPECT_GT(whole_chunks, 20);
}

TEST(StepPlan, FinishesTheShortestPromptsFirstWithWhatTheOldestLeaves) {
  const std::vector<PendingPrompt> prompts{{0, 4000, false}, {0, 3000, false}, {0, 30, false}};
  const std::vector<int> shares = share_step({}, prompts, nominal_cost());
  EXPECT_GT(shares[0], shares[1] + shares[2] - 30);
  EXPECT_GT(shares[1], 0);
  EXPECT_EQ(shares[2], 30);
}

TEST(StepPlan, StaysWithinItsBudgetAndGivesTheOldestHalf) {
  std::mt19937 random(1);
  const StepCost cost = nominal_cost();
  for (int round = 0; round < 500; ++round) {
    const StepWork streams = streams_of(static_cast<int>(random() % 3 * (random() % 100)));
    std::vector<PendingPrompt> prompts(1 + random() % 6);
    for (PendingPrompt& prompt : prompts) {
      prompt = {static_cast<int>(random() % 3000), static_cast<int>(2 + random() % 400),
                random() % 8 == 0};
    }
    const std::vector<int> shares = share_step(streams, prompts, cost);
    StepWork work = streams;
    double oldest_seconds = 0;
    int scored_rows = 0;
    for (size_t i = 0; i < prompts.size(); ++i) {
      ASSERT_LE(shares[i], prompts[i].tokens);
      scored_rows += prompts[i].scored ? shares[i] : 0;
      work.add_prompt(prompts[i].position, shares[i],
                      prompts[i].scored ? shares[i] : shares[i] / prompts[i].tokens);
      if (i == 0) oldest_seconds = cost.seconds(work) - cost.seconds(streams);
    }
    EXPECT_LE(work.rows, kStepRows);
    EXPECT_LE(scored_rows, kScoredRows);
    EXPECT_LE(cost.seconds(work), step_budget(streams, cost) * (1 + 1e-9));
    EXPECT_TRUE(shares[0] == prompts[0].tokens || 2 * shares[0] >= work.rows - streams.rows ||
                (prompts[0].scored && 2 * shares[0] >= kScoredRows) ||
                2 * oldest_seconds >= cost.seconds(work) - cost.seconds(streams))
        << round;
  }
}

// The machine here is up to eight times off the initial estimate, in both directions.
TEST(StepCost, LearnsAMachineWellEnoughToBoundAStreamsGap) {
  const auto machine = [](const StepWork& work) {
    return 1e-3 + 1.5e-3 * static_cast<double>(work.rows) +
           1e-7 * static_cast<double>(work.prompt_keys + work.decode_keys);
  };
  StepCost cost = testing::initial_cost();
  const StepWork stream = streams_of(1);
  for (int i = 0; i < 20; ++i) cost.learn(stream, machine(stream));
  EXPECT_NEAR(cost.seconds(stream), machine(stream), 0.05 * machine(stream));

  int steps = 0;
  for (int position = 0; position < 4000; ++steps) {
    const int share = share_step(stream, {{{position, 4001 - position, false}}}, cost)[0];
    StepWork work = stream;
    work.add_prompt(position, share, 0);
    cost.learn(work, machine(work));
    EXPECT_LT(machine(work), 10 * machine(stream)) << position;
    position += share;
  }
  // The budget has room for four tokens, and near the end for three.
  EXPECT_LT(steps, 4000 / 3.5);
}

// A machine that is bound by memory, and one that is bound by arithmetic.
TEST(StepCost, SoonLearnsWhatADraftTokenCostsDespiteNoise) {
  for (const double row_seconds : {0.1e-3, 1.5e-3}) {
    std::mt19937 random(0);
    StepCost cost = testing::initial_cost();
    const auto verifying = [](int tokens) {
      StepWork work = streams_of(1);
      work.add_draft_tokens(101, tokens);
      return work;
    };
    for (int step = 0; step < 1000; ++step) {
      const auto tokens = static_cast<int>(random() % 5);
      const double noise = random() % 50 == 0 ? 4 : 0.95 + 0.001 * static_cast<int>(random() % 100);
      cost.learn(verifying(tokens), noise * (3e-3 + row_seconds * tokens));
    }
    const double share = cost.seconds(verifying(1)) / cost.seconds(verifying(0)) - 1;
    EXPECT_NEAR(share, row_seconds / 3e-3, 0.3 * row_seconds / 3e-3);
  }
}

TEST(StepCost, KeepsItsPriceOfADraftTokenThroughStepsThatHaveNone) {
  std::mt19937 random(0);
  StepCost cost = testing::initial_cost();
  const auto share = [&] { return cost.seconds(streams_of(2)) / cost.seconds(streams_of(1)) - 1; };
  const double before = share();
  const double usual = cost.seconds(streams_of(1));
  for (int step = 0; step < 100'000; ++step)
    cost.learn(streams_of(1), usual * (random() % 50 == 0 ? 4 : 1));
  EXPECT_NEAR(share(), before, 0.3 * before);
}

TEST(StepPlan, GivesAMixtureOfExpertsStepsThatPayForReadingThemAll) {
  // The figures are Qwen3-30B-A3B's at four bits.
  constexpr ModelCost kModel{.weight_bytes = 18e9,
                             .active_weight_bytes = 1.8e9,
                             .row_operations = 5.4e9,
                             .output_operations = 6.2e8,
                             .key_operations = 786'432};
  const StepCost cost(kModel, 3'145'728, 2);
  EXPECT_GE(share_step({}, {{{0, 2000, false}}}, cost)[0], 384);
}

TEST(StepCost, CountsTheExpertsThatEachFurtherRowBrings) {
  const StepCost cost({.weight_bytes = 17e9, .active_weight_bytes = 2e9, .expert_share = 1.0 / 16},
                      0, 2);
  const auto in_steps = [&](int rows) { return cost.seconds({rows, rows}) / cost.seconds({1, 1}); };
  EXPECT_NEAR(in_steps(2), (2 + 15.0 / 16) / 2, 1e-9);
  EXPECT_NEAR(in_steps(256), 17.0 / 2, 1e-3);
}

TEST(StepCost, IsMovedLittleByOneInterruptedStep) {
  StepCost cost = nominal_cost();
  const double before = cost.seconds(streams_of(1));
  cost.learn(streams_of(1), 1000 * before);
  EXPECT_GT(cost.seconds(streams_of(1)), before);
  EXPECT_LT(cost.seconds(streams_of(1)), 1.5 * before);
}

}  // namespace
}  // namespace tandem

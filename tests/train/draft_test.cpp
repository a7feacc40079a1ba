// tests/drafts compares these with the speculators library. Here they are held to their own
// definitions, and to each other.

#include <gmock/gmock.h>

#include <cmath>

#include "support/drafts.h"
#include "support/miniatures.h"
#include "train/run.h"

namespace tandem::train {
namespace {

struct Variant {
  const char* name;
  DraftType type;
  void (*change)(DraftConfig&);
};

std::ostream& operator<<(std::ostream& out, const Variant& variant) { return out << variant.name; }

constexpr Variant kVariants[]{
    {"Eagle3", DraftType::eagle3, [](DraftConfig& /*config*/) {}},
    {"Eagle3WithOtherNorms", DraftType::eagle3,
     [](DraftConfig& config) {
       config.norms_heads = true;
       config.fc_norm = config.norm_before_residual = config.norm_output = false;
       config.norm_before_fc = true;
       config.layers.windows = {0, 0};
     }},
    {"DFlash", DraftType::dflash, [](DraftConfig& /*config*/) {}},
    {"DFlashFromTheAnchor", DraftType::dflash, [](DraftConfig& config) {
       config.sample_from_anchor = config.sliding_window_non_causal = true;
       config.speculative_tokens = config.block_size;
     }}};

class Draft : public ::testing::TestWithParam<Variant> {
 protected:
  [[nodiscard]] bool is_eagle() const { return draft->config().type == DraftType::eagle3; }

  [[nodiscard]] TrainingBatchPlan plan_of(const PackedBatch& batch) const {
    return is_eagle() ? plan_eagle3(*draft, batch)
                      : plan_dflash(*draft, batch, 1000, Random(Purpose::anchors, {}));
  }

  double loss_of(const TrainingBatchPlan& plan, bool learns) const {
    std::vector<double> counts(plan.passes.size());
    count_tokens(plan, counts);
    Tape tape(*draft, compute, learns);
    Score score;
    run_batch_plan(plan, *draft, compute, {is_eagle() ? Loss::kl_div : Loss::ce, Weighting::decay},
                   counts, tape, score);
    tape.backward();
    return score.loss;
  }

  ThreadPool pool{2};
  Device device{{testing::fastest_pack()}, &pool};
  Compute compute{device};
  // Its widths are no multiples of a block.
  std::unique_ptr<Checkpoint> target = Checkpoint::open(testing::miniature_path("mistral"));
  std::unique_ptr<TrainableDraft> draft =
      testing::random_draft(GetParam().type, *target, device, GetParam().change);
};

TEST_P(Draft, EachGradientIsTheSlopeOfTheLoss) {
  PackedBatch batch = repeat_synthetic(draft->config(), 110, 1)->read(0);
  for (int row = 0; row < batch.rows(); ++row) {
    batch.document_ids[row] = row / 70;
    batch.loss_mask[row] = row % 70 >= 10 ? 1 : 0;
  }
  const TrainingBatchPlan plan = plan_of(batch);
  loss_of(plan, true);
  for (const Parameter& parameter : draft->parameters()) {
    const double norm = std::sqrt(compute.sum_of_squares(parameter.gradient));
    ASSERT_GT(norm, 0) << parameter.name;
    const auto loss_after = [&](double distance) {
      for (int64_t row = 0; row < parameter.value.rows(); ++row) {
        add_scaled(parameter.value[row], parameter.gradient[row],
                   static_cast<float>(distance / norm));
      }
      return loss_of(plan, false);
    };
    constexpr double kStep = 0.02;
    const double above = loss_after(kStep);
    const double below = loss_after(-2 * kStep);
    loss_after(kStep);
    EXPECT_NEAR((above - below) / (2 * kStep), norm, 0.01 * norm) << parameter.name;
  }
}

TEST_P(Draft, TheEngineGetsTheLogitsThatTheTrainerSaw) {
  const testing::TempDir folder;
  draft->save(folder.path());
  const DraftCheckpoint saved(folder.path(), *target);
  draft->load(saved);  // As bf16 has rounded them.
  const Matrix head(draft->head_rows().rows(), draft->head_rows().width());
  ShardGroup().read_into(saved.read("lm_head", head.rows(), head.width()), head);
  // Its draft tokens cross into another page.
  constexpr int kNewest = 61;
  std::vector<TokenId> tokens(kNewest + 10);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<TokenId>(i * 37 % 251);
  const testing::ServedDrafts served =
      testing::draft_as_served(folder.path(), *target, device, tokens, kNewest);

  const int shift = is_eagle() ? 1 : 0;
  PackedBatch batch = repeat_synthetic(draft->config(), kNewest + 9, 1)->read(0);
  for (int row = 0; row < batch.rows(); ++row) {
    batch.input_ids[row] = tokens[row + shift];
    batch.position_ids[row] = row + shift;
    if (row < kNewest) std::ranges::copy(served.taps[row], batch.hidden_states[row].begin());
  }
  const TrainingBatchPlan plan = plan_of(batch);
  Tape tape(*draft, compute, false);
  const std::vector<Variable> hidden = run_passes(plan, *draft, compute, tape);
  ASSERT_GE(served.logits.size(), 3);
  // In serving a window moves on with each draft token, and in training it stays with the first.
  const bool slides = is_eagle() && draft->config().layers.windows.front() > 0;
  for (size_t depth = 0; depth < (slides ? 1 : served.logits.size()); ++depth) {
    const Prediction& place = plan.predictions[plan.draft_starts[kNewest - shift] + depth];
    for (int64_t token = 0; token < head.rows(); ++token) {
      ASSERT_NEAR(served.logits[depth][token],
                  dot(hidden[place.pass].value[place.output], head[token]), 1e-4)
          << depth;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Draft, ::testing::ValuesIn(kVariants),
                         [](const auto& test) { return test.param.name; });

TEST(Muon, TurnsEachSingularValueByItsPolynomial) {
  ThreadPool pool(2);
  const Compute compute({{testing::fastest_pack()}, &pool});
  for (const auto& [rows, columns] : {std::pair{2, 5}, {5, 2}}) {
    const Matrix x = Matrix::zeros(rows, columns);
    x[0][1] = 3;
    x[1][0] = -4;
    const Matrix result = orthogonalize(compute, x);
    std::array expected{0.6, -0.8};
    for (double& value : expected) {
      for (int step = 0; step < 5; ++step) {
        value = 3.4445 * value - 4.7750 * std::pow(value, 3) + 2.0315 * std::pow(value, 5);
      }
    }
    EXPECT_NEAR(result[0][1], expected[0], 1e-4);
    EXPECT_NEAR(result[1][0], expected[1], 1e-4);
    EXPECT_EQ(result[0][0], 0);
  }
}

TEST(Schedule, WarmsUpAndThenFallsToNothing) {
  EXPECT_DOUBLE_EQ(rate_at(Schedule::linear, 0, 0.001), 0.1);
  EXPECT_DOUBLE_EQ(rate_at(Schedule::linear, 0.01, 0.011), 1);
  EXPECT_NEAR(rate_at(Schedule::linear, 0.505, 0.506), 0.5, 1e-12);
  EXPECT_NEAR(rate_at(Schedule::cosine, 0.34, 0.341), 0.75, 1e-9);
  EXPECT_NEAR(rate_at(Schedule::cosine, 1, 1), 0, 1e-9);
  EXPECT_EQ(rate_at(Schedule::constant, 0, 0.001), 1);
}

TEST(Vocabulary, HasTheRepliesCommonestTokensAndThenTheLowest) {
  const std::array samples{Sample{{}, {7, 7, 7, 9, 9, 4000, 8}, {0, 0, 0, 1, 1, 1, 1}}};
  EXPECT_THAT(choose_vocabulary(samples, 5000, 2), ::testing::ElementsAre(8, 9));
  EXPECT_THAT(choose_vocabulary(samples, 5000, 5), ::testing::ElementsAre(0, 1, 8, 9, 4000));
  EXPECT_EQ(choose_vocabulary(samples, 5000, std::nullopt).size(), 1024);
}

}  // namespace
}  // namespace tandem::train

#include "train/learn/round.h"

#include <algorithm>
#include <ctime>

#include "models/estimates.h"
#include "train/run.h"

namespace tandem::train {
namespace {

constexpr int64_t kFewestSamples = 40;
constexpr int kHeldOutPeriod = 10;
// A short round soon makes use of new samples, and loses little when the server stops.
constexpr int kEpochs = 3;
constexpr int64_t kFewestSteps = 30;
constexpr int64_t kMostSteps = 200;
constexpr double kLeastGain = 1.01;
constexpr double kRowShare = 0.04;    // About what verifying one more token adds to a step.
constexpr double kWeightBytes = 0.6;  // About what a draft's weight takes in q4.

// Decoding is bound by the bytes that it reads.
double expected_speedup(const Trainer& trainer, double acceptance_length, double model_bytes) {
  const TrainableDraft& draft = trainer.draft();
  int64_t weights = draft.head_rows().rows() * draft.head_rows().width();
  for (const Parameter& one : draft.parameters()) weights += one.value.rows() * one.value.width();
  const double token_share = kRowShare + kWeightBytes * static_cast<double>(weights) / model_bytes;
  return acceptance_length / (1 + draft.config().speculative_tokens * token_share);
}

}  // namespace

bool round_is_due(const Learning& learning, const LearnFolder::Stock& stock) {
  if (stock.samples < kFewestSamples) return false;
  const std::vector<Round>& rounds = learning.rounds;
  if (rounds.empty() || rounds.back().is_taken_up) return true;
  const double before = rounds.size() > 1 ? rounds[rounds.size() - 2].acceptance_length : 1;
  if (!learning.has_draft && rounds.back().acceptance_length > kLeastGain * before) return true;
  // A user who deletes the data makes the numbers start again.
  return std::abs(stock.next_sample - learning.next_sample) >=
         std::max(kFewestSamples / 2, stock.samples / 10);
}

Round run_round(const LearnFolder& folder, const Learning& learning,
                const LearnFolder::Stock& stock, const Device& device) {
  const Checkpoint& target = folder.target();
  const double model_bytes = estimate_work(target, {}, *device.packs.front(), 1).token_bytes;
  const Ranks alone;
  Recipe recipe;
  recipe.model_name = folder.model_name();
  recipe.data = folder.data();
  recipe.start = folder.draft();
  recipe.seed = learning.next_sample + learning.rounds.size();
  recipe.served = Recipe::Served{kHeldOutPeriod, stock.next_sample};
  const auto judge = [&](const Trainer& trainer) {
    Round round{std::time(nullptr), trainer.samples()};
    round.acceptance_length = trainer.validate().value_or(Record()).acceptance_length;
    round.expected_speedup = expected_speedup(trainer, round.acceptance_length, model_bytes);
    return round;
  };
  double to_beat = 1;
  if (learning.has_draft)
    to_beat = std::max(to_beat, judge(Trainer(recipe, target, device, alone)).expected_speedup);

  recipe.served->chooses_vocabulary = true;
  Trainer trainer(recipe, target, device, alone);
  const int64_t steps =
      std::clamp(kEpochs * trainer.tokens() / trainer.recipe().total_seq_len.value_or(1),
                 kFewestSteps, kMostSteps);
  for (int64_t step = 0; step < steps; ++step) {
    // The moments start anew, so the rate rises for a tenth of the round.
    const double done = (static_cast<double>(step) + 0.5) / static_cast<double>(steps);
    trainer.step(std::min(10 * done, (1 - done) / 0.9));
  }
  Round round = judge(trainer);
  round.is_taken_up = round.expected_speedup > kLeastGain * to_beat;
  // A draft that nothing uses yet keeps what it has learned, so that the next round adds to it.
  if (round.is_taken_up || !learning.has_draft)
    folder.replace_draft([&](const std::filesystem::path& next) { trainer.draft().save(next); });
  return round;
}

}  // namespace tandem::train

#include "train/objective.h"

#include <algorithm>

#include "base/portable_math.h"

namespace tandem::train {
namespace {

constexpr double kCountEpsilon = 1e-5;
constexpr double kDecayDepth = 4;
constexpr double kDpaceFloor = 0.5;

std::vector<Variable> split_taps(const PackedBatch& batch, const Compute& compute, int64_t width) {
  std::vector<Variable> taps;
  for (int64_t at = 0; at < batch.hidden_states.width(); at += width) {
    const Matrix tap(batch.rows(), width);
    compute.for_rows(tap.rows(), [&](int64_t row) {
      std::ranges::copy(batch.hidden_states[row].subspan(at, width), tap[row].begin());
    });
    taps.push_back({tap, nullptr});
  }
  return taps;
}

// Returns the loss weight of each token of one draft.
std::vector<double> weigh(std::span<const Prediction> draft_tokens,
                          std::span<const PredictionLoss> draft_losses, Weighting weighting) {
  std::vector<double> weights(draft_tokens.size(), 1);
  double reached = 1;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weighting == Weighting::decay)
      weights[i] = portable::exp(-draft_tokens[i].depth / kDecayDepth);
    if (weighting != Weighting::dpace) continue;
    reached *=
        kDpaceFloor + (1 - kDpaceFloor) * portable::exp(-std::min(700.0, draft_losses[i].loss));
    weights[i] = reached;
  }
  for (size_t i = weights.size(); weighting == Weighting::dpace && i > 1; --i) {
    weights[i - 2] += weights[i - 1];
  }
  return weights;
}

void count_accepted(std::span<const Prediction> draft_tokens,
                    std::span<const PredictionLoss> draft_losses, Score& score) {
  if (draft_tokens.empty() || draft_tokens.front().depth > 0) return;
  size_t run = 0;
  while (run < draft_losses.size() && draft_losses[run].right &&
         draft_tokens[run].depth == static_cast<int>(run)) {
    ++run;
  }
  score.drafts += 1;
  score.first_right += run > 0 ? 1 : 0;
  score.accepted += static_cast<double>(run);
}

}  // namespace

void count_tokens(const TrainingBatchPlan& plan, std::vector<double>& counts) {
  for (const Prediction& prediction : plan.predictions) ++counts.at(prediction.pass);
}

std::vector<Variable> run_passes(const TrainingBatchPlan& plan, const TrainableDraft& draft,
                                 const Compute& compute, Tape& tape) {
  std::vector<Variable> inputs =
      split_taps(*plan.batch, compute, draft.config().layers.hidden_size);
  std::vector<Variable> hidden;
  for (const Pass& pass : plan.passes) {
    Tape::Results results = tape.run(pass, std::move(inputs));
    hidden.push_back(std::move(results.hidden));
    inputs = std::move(results.taps);
  }
  return hidden;
}

void run_batch_plan(const TrainingBatchPlan& plan, const TrainableDraft& draft,
                    const Compute& compute, Objective objective, std::span<const double> counts,
                    Tape& tape, Score& score) {
  if (plan.predictions.empty()) return;
  const std::vector<Variable> hidden = run_passes(plan, draft, compute, tape);
  const std::vector<PredictionLoss> losses =
      compute_losses(draft, compute, plan, hidden, objective.loss);
  for (size_t index = 0; index < plan.draft_starts.size(); ++index) {
    const size_t start = plan.draft_starts[index];
    const size_t end =
        index + 1 < plan.draft_starts.size() ? plan.draft_starts[index + 1] : losses.size();
    const auto draft_tokens = std::span(plan.predictions).subspan(start, end - start);
    const auto draft_losses = std::span(losses).subspan(start, end - start);
    const std::vector<double> weights = weigh(draft_tokens, draft_losses, objective.weighting);
    for (size_t i = 0; i < draft_tokens.size(); ++i) {
      const double share = weights[i] / (counts[draft_tokens[i].pass] + kCountEpsilon);
      score.loss += share * draft_losses[i].loss;
      if (const auto& gradient = hidden[draft_tokens[i].pass].gradient) {
        for (float& slope : gradient->sum()[draft_tokens[i].output])
          slope *= static_cast<float>(share);
      }
    }
    count_accepted(draft_tokens, draft_losses, score);
  }
}

}  // namespace tandem::train

#include "engine/scheduler/step_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/graph/ops.h"
#include "runtime/graph/state_layout.h"

namespace tandem {
namespace {

enum Term : uint8_t { kWeights, kRows, kOutputs, kPromptKeys, kDecodeKeys, kFirst };

// These nominal speeds are for one thread, and err on the slow side: a first step that is too short
// does no harm.
constexpr double kBytesPerSecond = 15e9;
constexpr double kMatmulOpsPerSecond = 150e9;
constexpr double kAttentionOpsPerSecond = 40e9;
constexpr int kThreadsThatSaturateMemory = 4;
constexpr double kFirstRowShare = 0.3;  // Of a later row's cost.

// A step that the system interrupted says little about the next, so each moves the estimate only a
// bounded part of the way.
constexpr double kLargestSurprise = 3;
constexpr double kLearningRate = 0.3;
constexpr double kCloseEnough = 1.25;
// These are for learning from the differences between steps, which noise can drown.
constexpr double kContrastRate = 0.1;
constexpr double kLargestContrastSurprise = 1.25;
constexpr double kFaintContrast = 0.01;
constexpr double kUsualMemory = 0.9;

}  // namespace

void StepWork::add_decode(int position) {
  ++rows;
  ++outputs;
  ++decode_rows;
  decode_keys += position + 1;
}

// They share their reads of the keys, as a prompt's rows do.
void StepWork::add_draft_tokens(int position, int tokens) {
  add_prompt(position, tokens, tokens);
  decode_rows += tokens;
}

void StepWork::add_prompt(int position, int tokens, int wanted_outputs) {
  rows += tokens;
  outputs += wanted_outputs;
  prompt_keys += int64_t{tokens} * (2 * position + tokens + 1) / 2;
}

ModelCost ModelCost::of(const Graph& graph) {
  ModelCost model;
  for (const Node& node : graph.nodes) {
    const OpCost op = cost_of(node, graph);
    model.weight_bytes += op.weight_bytes;
    model.active_weight_bytes += op.weight_bytes * op.active_share;
    model.expert_share = std::min(model.expert_share, op.active_share);
    const bool for_outputs = (node.flags & TANDEM_OUTPUT_ROWS) != 0;
    (for_outputs ? model.output_operations : model.row_operations) += op.row_operations;
    // Sparse attention soon stops growing with the position.
    if (op.most_keys > 0) {
      model.row_operations += op.key_operations * op.most_keys;
    } else {
      model.key_operations += op.key_operations;
    }
  }
  return model;
}

StepCost::StepCost(const ModelCost& model, int64_t page_bytes, int threads)
    : active_share_(model.active_weight_bytes / model.weight_bytes),
      expert_share_(model.expert_share) {
  const double bandwidth = kBytesPerSecond * std::min(threads, kThreadsThatSaturateMemory);
  const double matmul = kMatmulOpsPerSecond * threads;
  unit_seconds_ = {
      model.active_weight_bytes / bandwidth,
      model.row_operations / matmul,
      model.output_operations / matmul,
      model.key_operations / (kAttentionOpsPerSecond * threads),
      static_cast<double>(page_bytes) / kPagePositions / bandwidth,
      kFirstRowShare * (model.row_operations + model.output_operations) / matmul,
  };
}

StepCost::Terms StepCost::units_of(const StepWork& work) const {
  const int64_t first = std::min(work.decode_rows, kFirstRows);
  const std::array<int64_t, 6> counts{
      1, work.rows - first, work.outputs - first, work.prompt_keys, work.decode_keys, first};
  Terms units{};
  std::ranges::copy(counts, units.begin());
  // Each further stream or draft token brings experts of its own. A prompt's are part of its rows.
  if (expert_share_ < 1 && work.outputs > 1) {
    const double unread = (1 - active_share_) * std::pow(1 - expert_share_, work.outputs - 1);
    units[kWeights] = (1 - unread) / active_share_;
  }
  return units;
}

double StepCost::seconds_for(const Terms& units) const {
  return std::inner_product(units.begin(), units.end(), unit_seconds_.begin(), 0.0);
}

double StepCost::seconds(const StepWork& work) const { return seconds_for(units_of(work)); }

double StepCost::later_row_surcharge() const {
  return std::max(0.0, unit_seconds_[kRows] + unit_seconds_[kOutputs] - unit_seconds_[kFirst]);
}

// Takes two normalised gradient steps on the logarithms, so no term can turn negative. The first
// corrects each term in proportion to its share of the estimate. Alone, it would take thousands of
// like steps to learn what one more row costs. So the second goes by how this step's shares differ
// from the usual ones.
void StepCost::learn(const StepWork& work, double measured_seconds) {
  const Terms units = units_of(work);
  if (usual_units_[kWeights] == 0) usual_units_ = units;
  const double estimate = seconds_for(units);
  const double usual = seconds_for(usual_units_);
  Terms shares{};
  Terms contrasts{};
  for (size_t i = 0; i < units.size(); ++i) {
    shares[i] = unit_seconds_[i] * units[i] / estimate;
    contrasts[i] = shares[i] - unit_seconds_[i] * usual_units_[i] / usual;
    // A long step counts for no more than a short one.
    usual_units_[i] = std::lerp(units[i] / estimate, usual_units_[i] / usual, kUsualMemory);
  }

  const auto correct = [&](const Terms& along, double largest, double rate) {
    const double surprise = std::clamp(measured_seconds / estimate, 1 / largest, largest);
    for (size_t i = 0; i < along.size(); ++i)
      unit_seconds_[i] *= std::pow(surprise, rate * along[i]);
  };
  const auto dot = [](const Terms& a, const Terms& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  // The terms of a plain decode step move together, or noise would make their ratios drift.
  Terms joined = shares;
  joined[kWeights] = joined[kDecodeKeys] = joined[kFirst] =
      shares[kWeights] + shares[kDecodeKeys] + shares[kFirst];
  correct(joined, kLargestSurprise, kLearningRate / dot(joined, shares));
  correct(contrasts, kLargestContrastSurprise,
          kContrastRate / (dot(contrasts, contrasts) + kFaintContrast));
  if (measured_seconds < kCloseEnough * estimate)
    trusted_rows_ = std::max<int>(trusted_rows_, 2 * work.rows);
}

}  // namespace tandem

#include "engine/scheduler/step_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/graph/ops.h"
#include "runtime/graph/state_layout.h"

namespace tandem {
namespace {

// These nominal speeds are for one thread, and err on the slow side: a first step that is too short
// does no harm.
constexpr double kBytesPerSecond = 15e9;
constexpr double kMatmulOpsPerSecond = 150e9;
constexpr double kAttentionOpsPerSecond = 40e9;
constexpr int kThreadsThatSaturateMemory = 4;

// A step that the system interrupted says little about the next, so each moves the estimate only a
// bounded part of the way.
constexpr double kLargestSurprise = 3;
constexpr double kLearningRate = 0.3;
constexpr double kCloseEnough = 1.25;

}  // namespace

void StepWork::add_decode(int position) {
  ++rows;
  ++outputs;
  decode_keys += position + 1;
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
  };
}

StepCost::Terms StepCost::terms(const StepWork& work) const {
  const std::array<int64_t, 5> units{1, work.rows, work.outputs, work.prompt_keys,
                                     work.decode_keys};
  Terms terms{};
  for (size_t i = 0; i < terms.size(); ++i) {
    terms[i] = unit_seconds_[i] * static_cast<double>(units[i]);
  }
  // Each further stream or draft token brings experts of its own. A prompt's are part of its rows.
  if (expert_share_ < 1 && work.outputs > 1) {
    const double unread = (1 - active_share_) * std::pow(1 - expert_share_, work.outputs - 1);
    terms[0] *= (1 - unread) / active_share_;
  }
  return terms;
}

double StepCost::seconds(const StepWork& work) const {
  const Terms parts = terms(work);
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

// Takes a normalised gradient step on the logarithms. Each term is corrected in proportion to its
// share of the estimate, and none can turn negative.
void StepCost::learn(const StepWork& work, double measured_seconds) {
  const Terms parts = terms(work);
  const double estimate = seconds(work);
  const double surprise =
      std::clamp(measured_seconds / estimate, 1 / kLargestSurprise, kLargestSurprise);
  if (surprise < kCloseEnough) trusted_rows_ = std::max<int>(trusted_rows_, 2 * work.rows);
  const double norm = std::inner_product(parts.begin(), parts.end(), parts.begin(), 0.0);
  for (size_t i = 0; i < parts.size(); ++i) {
    unit_seconds_[i] *= std::pow(surprise, kLearningRate * parts[i] * estimate / norm);
  }
}

}  // namespace tandem

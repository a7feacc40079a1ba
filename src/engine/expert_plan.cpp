#include "engine/expert_plan.h"

#include <algorithm>

#include "base/byte_size.h"
#include "engine/memory_plan.h"
#include "engine/scheduler/step_plan.h"
#include "runtime/streaming/expert_reader.h"

namespace tandem {
namespace {

struct Needs {
  ExpertSizes experts;
  uint64_t weights;
  uint64_t least_kv;
  uint64_t working;
  uint64_t fixed;  // What a plan takes before any expert or KV page.
};

std::optional<Needs> needs_of(const Checkpoint& checkpoint, const EngineOptions& options,
                              const Pack& pack) {
  constexpr int64_t kShortContext = 4096;
  constexpr uint64_t kProgramBytes = uint64_t{64} << 20;
  constexpr int kMatrices = 3;
  const ExpertSizes experts = estimate_experts(checkpoint, options.model.weights, pack);
  if (experts.count < 2 || !pack.on_cpu() || checkpoint.encoder()) return std::nullopt;
  const uint64_t weights = estimate_weight_bytes(checkpoint, options.model.weights, pack);
  EngineOptions brief = options;
  brief.max_model_len = options.max_model_len.value_or(kShortContext);
  const uint64_t least_kv =
      options.kv_memory.value_or(estimate_kv_bytes(checkpoint, brief, pack, 0));
  // The kernels' workspaces are about as large as the activations.
  const uint64_t working = 2 * estimate_activation_bytes(checkpoint, kStepRows) + kProgramBytes +
                           (ExpertReader::kExpertsAhead * kMatrices + 2) * experts.largest_read;
  return Needs{experts, weights, least_kv, working,
               weights - experts.count * experts.loaded_bytes + working};
}

}  // namespace

std::string ExpertPlan::describe() const {
  const auto bytes = static_cast<uint64_t>(misses_per_token() / sizes.layers *
                                           static_cast<double>(sizes.stored_bytes));
  return fmt::format(
      "only {} of each layer's {} experts fit in memory, and the others are read from disk as they "
      "are needed: "
      "about {} for each token",
      slots, sizes.count, format_bytes(bytes));
}

std::optional<ExpertPlan> plan_experts(const Checkpoint& checkpoint, const EngineOptions& options,
                                       const Pack& pack, uint64_t budget) {
  const std::optional<Needs> needs = needs_of(checkpoint, options, pack);
  if (!needs || needs->weights + needs->least_kv <= budget) return std::nullopt;
  const auto& [experts, weights, least_kv, working, fixed] = *needs;
  if (fixed + least_kv + experts.loaded_bytes > budget) return std::nullopt;
  const uint64_t tower = estimate_sight_bytes(options, pack);
  if (fixed + least_kv + experts.loaded_bytes + tower <= budget) budget -= tower;
  const uint64_t spare = budget - fixed - experts.loaded_bytes;
  const uint64_t kv_memory = options.kv_memory.value_or(
      std::max(least_kv, std::min(spare / 8, estimate_kv_bytes(checkpoint, options, pack, 4))));
  const auto slots = static_cast<int>(
      std::min<uint64_t>(1 + (spare - kv_memory) / experts.loaded_bytes, experts.count - 1));
  return ExpertPlan{experts, slots, fixed - working + slots * experts.loaded_bytes, working,
                    kv_memory};
}

std::optional<uint64_t> least_budget_for_experts(const Checkpoint& checkpoint,
                                                 const EngineOptions& options, const Pack& pack) {
  const std::optional<Needs> needs = needs_of(checkpoint, options, pack);
  if (!needs) return std::nullopt;
  const uint64_t least = needs->fixed + needs->least_kv + needs->experts.loaded_bytes;
  return least < needs->weights + needs->least_kv ? std::optional(least) : std::nullopt;
}

}  // namespace tandem

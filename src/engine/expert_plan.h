#pragma once

#include "engine/engine.h"

namespace tandem {

// How a mixture that is too large for its budget divides it. The experts that do not fit are read
// from the model's files as they are needed.
struct ExpertPlan {
  ExpertSizes sizes;
  int slots = 0;              // How many of each layer's experts are in memory.
  uint64_t weight_bytes = 0;  // Those that are in memory, without a draft's.
  // With so little to spare, the activations, the buffers for reading and the program count too.
  uint64_t working_bytes = 0;
  uint64_t kv_memory = 0;

  // Returns how many experts a token reads, if all are equally likely.
  [[nodiscard]] double misses_per_token() const {
    return 1.0 * sizes.layers * sizes.used * (sizes.count - slots) / sizes.count;
  }
  // "12 of each layer's 32 experts are in memory, and ..."
  [[nodiscard]] std::string describe() const;
};

// Returns nothing if the model fits with a short context, or if not even one expert a layer would.
// `budget` leaves out a draft's weights.
std::optional<ExpertPlan> plan_experts(const Checkpoint& checkpoint, const EngineOptions& options,
                                       const Pack& pack, uint64_t budget);

// Returns the smallest budget that has a plan, or nothing if the model cannot run that way.
std::optional<uint64_t> least_budget_for_experts(const Checkpoint& checkpoint,
                                                 const EngineOptions& options, const Pack& pack);

}  // namespace tandem

#pragma once

#include "models/load_model.h"

namespace tandem {

// Loads a model, with plans for an engine's steps unless it is to run eagerly.
std::unique_ptr<Model> load_planned_model(const Checkpoint& checkpoint, const ModelOptions& options,
                                          const Device& device, bool eager, bool offers_states);

// Returns shards for the pool's NUMA nodes, if it has any and they are wanted. Without a wish, a
// short timing decides.
Sharding choose_numa_shards(const Checkpoint& checkpoint, const ModelOptions& options,
                            const Device& device, std::optional<bool> wanted);

}  // namespace tandem
